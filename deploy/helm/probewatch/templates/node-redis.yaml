{{- if not (include "probewatch.standalone" $) }}
{{- $cluster := (include "probewatch.config" $ | fromYaml).cluster }}
# Apart from the agent, and with nothing of the chart's version in it, so that most upgrades leave it running.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "probewatch.metadata" (list $ "node-redis") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "probewatch.selector" (list $ "node-redis") | nindent 6 }}
  # The new Redis starts beside the old, and is ready once the agent has filled it.
  updateStrategy:
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      {{- include "probewatch.podMetadata" (list $ "node-redis") | nindent 6 }}
    spec:
      {{- include "probewatch.podBasics" (list $ "node-redis") | nindent 6 }}
      {{- include "probewatch.agentPlacement" $ | nindent 6 }}
      priorityClassName: {{ .Values.agent.priorityClassName | quote }}
      automountServiceAccountToken: false
      hostNetwork: true
      dnsPolicy: Default
      securityContext:
        {{- include "probewatch.nodeUser" $ | nindent 8 }}
      initContainers:
        - name: own-folders
          image: {{ .Values.nodeRedis.image | quote }}
          {{- include "probewatch.ownFolders" $ | nindent 10 }}
      containers:
        - name: redis
          image: {{ .Values.nodeRedis.image | quote }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          resources: {{ toJson .Values.nodeRedis.resources }}
          command:
            - sh
            - -ec
            - |
              {{- .Files.Get "files/node-redis.sh" | trim | nindent 14 }}
          env:
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_KEY, value: "probewatch:{{ urlquery $cluster }}:node:$(NODE_NAME)"}
          readinessProbe:
            exec: {command: [sh, -ec, {{ .Files.Get "files/node-redis-ready.sh" | quote }}]}
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [sh, -ec, 'cd /run/probewatch; redis-cli -s "redis.$POD_UID.sock" ping; test -e redis.sock']}
            timeoutSeconds: 5
            periodSeconds: 20
          lifecycle:
            preStop:
              exec: {command: [sh, -ec, {{ .Files.Get "files/node-redis-stop.sh" | quote }}]}
          volumeMounts:
            {{- include "probewatch.nodeMounts" $ | nindent 12 }}
      volumes:
        {{- include "probewatch.nodeVolumes" $ | nindent 8 }}
{{- end }}
