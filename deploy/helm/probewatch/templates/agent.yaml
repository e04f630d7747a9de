{{- if not (include "probewatch.standalone" $) }}
{{- $agent := .Values.agent }}
{{- $kubelet := $agent.kubelet }}
{{- $isUnverified := include "probewatch.unverifiedKubelet" $ }}
{{- $logFolder := eq $kubelet.log "journal" | ternary $agent.journalDir (dir $kubelet.log) }}
{{- /* A folder outside /var/log could hide one of the image's own, so it goes under /host. */}}
{{- $logMount := hasPrefix "/var/log/" $kubelet.log | ternary $logFolder (eq $kubelet.log "journal" | ternary "/host/journal" "/host/log") }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "probewatch.metadata" (list $ "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "probewatch.selector" (list $ "agent") | nindent 6 }}
  # The new agent starts beside the old and waits for the state folder's lock, so the hand-over fits in a lease.
  updateStrategy:
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  minReadySeconds: 5
  template:
    metadata:
      {{- include "probewatch.podMetadata" (list $ "agent") | nindent 6 }}
        checksum/config: {{ include "probewatch.config" $ | sha256sum }}
    spec:
      {{- include "probewatch.podBasics" (list $ "agent") | nindent 6 }}
      {{- include "probewatch.agentPlacement" $ | nindent 6 }}
      priorityClassName: {{ .Values.agent.priorityClassName | quote }}
      hostNetwork: true
      dnsPolicy: {{ include "probewatch.hostDnsPolicy" $ }}
      securityContext:
        {{- include "probewatch.nodeUser" $ | nindent 8 }}
        supplementalGroups: {{ toJson $agent.supplementalGroups }}
      initContainers:
        - name: own-folders
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.ownFolders" $ | nindent 10 }}
      containers:
        # It declares no port: on the host's network that would keep the new agent from starting beside the old.
        - name: agent
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          # The old agent would answer a probe on the port. Only this pod can touch a file in this pod's memory.
          {{- $isAlive := `{command: [sh, -c, "find /dev/shm/heartbeat -newermt '-10 seconds' | grep ."]}` }}
          startupProbe: {exec: {{ $isAlive }}, timeoutSeconds: 5, periodSeconds: 2, failureThreshold: 60}
          readinessProbe: {exec: {{ $isAlive }}, timeoutSeconds: 5}
          livenessProbe: {exec: {{ $isAlive }}, timeoutSeconds: 10, periodSeconds: 20}
          resources: {{ toJson $agent.resources }}
          args: [agent]
          # Variables and not flags, so that `kubectl exec ... -- probewatch doctor` has the same settings.
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: PROBEWATCH_NODE, value: "$(NODE_NAME)"}
            - {name: PROBEWATCH_LISTEN, value: "[$(NODE_IP)]:{{ $agent.port }}"}
            - {name: PROBEWATCH_HEARTBEAT_FILE, value: "/dev/shm/heartbeat"}
            - {name: PROBEWATCH_KUBELET_URL, value: "https://127.0.0.1:{{ $kubelet.port }}"}
            - {name: PROBEWATCH_STATE_DIR, value: "/var/lib/probewatch"}
            - {name: PROBEWATCH_REDIS, value: "unix:///run/probewatch/redis.sock"}
            - {name: PROBEWATCH_REDIS_USER, value: "agent"}
            - {name: PROBEWATCH_REDIS_PASSWORD_FILE, value: "/var/lib/probewatch/redis-password"}
            - {name: PROBEWATCH_PODS_SOCKET, value: "/run/probewatch/pods.sock"}
            {{- if $isUnverified }}
            - {name: PROBEWATCH_KUBELET_INSECURE, value: "true"}
            - {name: PROBEWATCH_KUBELET_TOKEN_FILE, value: "/secrets/kubelet/token"}
            {{- else if $kubelet.caFile }}
            - {name: PROBEWATCH_KUBELET_CA, value: "/host/kubelet-ca.crt"}
            - {name: PROBEWATCH_KUBELET_SERVER_NAME, value: {{ $kubelet.serverName | default "$(NODE_NAME)" | quote }}}
            {{- else }}
            - {name: PROBEWATCH_KUBELET_SERVER_NAME, value: {{ $kubelet.serverName | default "$(NODE_IP)" | quote }}}
            {{- end }}
            {{- if eq $kubelet.log "journal" }}
            - {name: PROBEWATCH_KUBELET_LOG, value: "journal"}
            - {name: PROBEWATCH_JOURNAL_DIR, value: {{ quote $logMount }}}
            {{- with $agent.journalUnit }}
            - {name: PROBEWATCH_JOURNAL_UNIT, value: {{ quote . }}}
            {{- end }}
            {{- else if $kubelet.log }}
            - {name: PROBEWATCH_KUBELET_LOG, value: {{ printf "%s/%s" $logMount (base $kubelet.log) | quote }}}
            {{- end }}
            {{- with $agent.apiServer }}
            - {name: PROBEWATCH_API_SERVER, value: {{ quote . }}}
            {{- end }}
            {{- include "probewatch.env" (list $ "agent") | nindent 12 }}
          volumeMounts:
            {{- include "probewatch.mounts" (list $ "agent") | nindent 12 }}
            {{- include "probewatch.nodeMounts" $ | nindent 12 }}
            {{- if $kubelet.log }}
            - {name: log, mountPath: {{ quote $logMount }}, readOnly: true}
            {{- end }}
            {{- if $kubelet.caFile }}
            - {name: kubelet-ca, mountPath: /host/kubelet-ca.crt, readOnly: true}
            {{- end }}
            {{- if $isUnverified }}
            - {name: kubelet-token, mountPath: /secrets/kubelet, readOnly: true}
            {{- end }}
            {{- if $kubelet.podsApiDir }}
            - {name: pods-api, mountPath: /var/lib/kubelet/pods-api, readOnly: true}
            {{- end }}
      volumes:
        {{- include "probewatch.volumes" (list $ "agent") | nindent 8 }}
        {{- include "probewatch.nodeVolumes" $ | nindent 8 }}
        {{- if $kubelet.log }}
        - {name: log, hostPath: {path: {{ quote $logFolder }}}}
        {{- end }}
        {{- with $kubelet.caFile }}
        - {name: kubelet-ca, hostPath: {path: {{ quote . }}, type: File}}
        {{- end }}
        {{- if $isUnverified }}
        - {name: kubelet-token, secret: {secretName: {{ include "probewatch.name" $ }}-kubelet-metrics, items: [{key: token, path: token}]}}
        {{- end }}
        {{- with $kubelet.podsApiDir }}
        - {name: pods-api, hostPath: {path: {{ quote . }}}}
        {{- end }}
{{- if $isUnverified }}
---
# Whoever takes over an unverified kubelet's port gets the token that is sent there, so this one reads only the metrics.
# A pod can be given an expiring token of its own account alone. Kubernetes fills this Secret with one of another.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "probewatch.metadata" (list $ "kubelet-metrics") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "probewatch.name" $ }}-kubelet-metrics
{{- end }}
{{- end }}
