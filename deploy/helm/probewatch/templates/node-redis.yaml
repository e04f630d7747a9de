{{- $agent := .Values.agent }}
# Apart from the agent, and with nothing of the chart's version in it, so that an upgrade leaves the answers in place.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "probewatch.metadata" (list $ "node-redis") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "probewatch.selector" (list $ "node-redis") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "probewatch.selector" (list $ "node-redis") | nindent 8 }}
    spec:
      {{- include "probewatch.podBasics" $ | nindent 6 }}
      automountServiceAccountToken: false
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      nodeSelector: {{ toJson $agent.nodeSelector }}
      securityContext:
        runAsUser: {{ int $agent.runAsUser }}
        runAsGroup: {{ int $agent.socketGroup }}
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: own-folders
          image: {{ .Values.nodeRedis.image | quote }}
          {{- include "probewatch.ownFolders" (list $ (int $agent.runAsUser) "/var/lib/probewatch" "/run/probewatch") | nindent 10 }}
          volumeMounts: &mounts
            - {name: state, mountPath: /var/lib/probewatch}
            - {name: sockets, mountPath: /run/probewatch}
      containers:
        - name: redis
          image: {{ .Values.nodeRedis.image | quote }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          resources: {{ toJson .Values.nodeRedis.resources }}
          command:
            - sh
            - -ec
            - |
              {{- .Files.Get "files/node-redis.sh" | nindent 14 }}
          readinessProbe: &ping
            exec: {command: [redis-cli, -s, /run/probewatch/redis.sock, ping]}
            timeoutSeconds: 5
          livenessProbe: *ping
          volumeMounts: *mounts
      volumes:
        - {name: state, hostPath: {path: {{ $agent.stateDir }}, type: DirectoryOrCreate}}
        - {name: sockets, hostPath: {path: {{ $agent.socketDir }}, type: DirectoryOrCreate}}
