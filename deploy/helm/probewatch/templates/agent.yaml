{{- $agent := .Values.agent }}
{{- $kubelet := $agent.kubelet }}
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
      labels:
        {{- include "probewatch.selector" (list $ "agent") | nindent 8 }}
      annotations:
        checksum/config: {{ include "probewatch.config" $ | sha256sum }}
    spec:
      {{- include "probewatch.podBasics" $ | nindent 6 }}
      serviceAccountName: {{ include "probewatch.name" $ }}-agent
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      nodeSelector: {{ toJson $agent.nodeSelector }}
      securityContext:
        runAsUser: {{ int $agent.runAsUser }}
        runAsGroup: {{ int $agent.socketGroup }}
        supplementalGroups: {{ toJson $agent.supplementalGroups }}
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: own-folders
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.ownFolders" (list $ (int $agent.runAsUser) "/var/lib/probewatch" "/run/probewatch") | nindent 10 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/probewatch}
            - {name: sockets, mountPath: /run/probewatch}
      containers:
        # It declares no port: on the host's network that would keep the new agent from starting beside the old.
        - name: agent
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          {{- include "probewatch.probes" $agent.port | nindent 10 }}
          resources: {{ toJson $agent.resources }}
          args: [agent]
          # Variables and not flags, so that `kubectl exec ... -- probewatch doctor` has the same settings.
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: PROBEWATCH_NODE, value: "$(NODE_NAME)"}
            - {name: PROBEWATCH_LISTEN, value: "[$(NODE_IP)]:{{ $agent.port }}"}
            - {name: PROBEWATCH_KUBELET_URL, value: "https://127.0.0.1:{{ $kubelet.port }}"}
            - {name: PROBEWATCH_STATE_DIR, value: "/var/lib/probewatch"}
            - {name: PROBEWATCH_REDIS, value: "unix:///run/probewatch/redis.sock"}
            - {name: PROBEWATCH_REDIS_USER, value: "agent"}
            - {name: PROBEWATCH_REDIS_PASSWORD_FILE, value: "/var/lib/probewatch/redis-password"}
            - {name: PROBEWATCH_PODS_SOCKET, value: "/run/probewatch/pods.sock"}
            {{- if $kubelet.insecureSkipVerify }}
            - {name: PROBEWATCH_KUBELET_INSECURE, value: "true"}
            {{- else if $kubelet.caFile }}
            - {name: PROBEWATCH_KUBELET_CA, value: "/host/kubelet-ca.crt"}
            - {name: PROBEWATCH_KUBELET_SERVER_NAME, value: "$(NODE_NAME)"}
            {{- else }}
            - {name: PROBEWATCH_KUBELET_SERVER_NAME, value: "$(NODE_IP)"}
            {{- end }}
            {{- with $kubelet.log }}
            - {name: PROBEWATCH_KUBELET_LOG, value: "{{ . }}"}
            {{- end }}
            {{- if eq $kubelet.log "journal" }}
            - {name: PROBEWATCH_JOURNAL_DIR, value: "/host/journal"}
            {{- end }}
            {{- with $agent.apiServer }}
            - {name: PROBEWATCH_API_SERVER, value: "{{ . }}"}
            {{- end }}
          volumeMounts:
            {{- include "probewatch.mounts" $ | nindent 12 }}
            - {name: state, mountPath: /var/lib/probewatch}
            - {name: sockets, mountPath: /run/probewatch}
            {{- with $kubelet.log }}
            - {name: log, mountPath: {{ eq . "journal" | ternary "/host/journal" (dir .) }}, readOnly: true}
            {{- end }}
            {{- if $kubelet.caFile }}
            - {name: kubelet-ca, mountPath: /host/kubelet-ca.crt, readOnly: true}
            {{- end }}
            {{- if $kubelet.podsApiDir }}
            - {name: pods-api, mountPath: /var/lib/kubelet/pods-api, readOnly: true}
            {{- end }}
      volumes:
        {{- include "probewatch.volumes" (list $ "config") | nindent 8 }}
        - {name: state, hostPath: {path: {{ $agent.stateDir }}, type: DirectoryOrCreate}}
        - {name: sockets, hostPath: {path: {{ $agent.socketDir }}, type: DirectoryOrCreate}}
        {{- with $kubelet.log }}
        - {name: log, hostPath: {path: {{ eq . "journal" | ternary $agent.journalDir (dir .) }}}}
        {{- end }}
        {{- with $kubelet.caFile }}
        - {name: kubelet-ca, hostPath: {path: {{ . }}, type: File}}
        {{- end }}
        {{- with $kubelet.podsApiDir }}
        - {name: pods-api, hostPath: {path: {{ . }}}}
        {{- end }}
