{{- if .Values.trial.enabled }}
{{- $trial := .Values.trial }}
{{- $name := printf "%s-trial-kafka" (include "probewatch.name" $) }}
{{- $image := $trial.image }}
{{- $node := include "probewatch.dataNode" (list $ "trial-kafka" $trial.storageClass) }}
# NOT FOR PRODUCTION: one broker, one copy of each record, no TLS and no login.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "probewatch.metadata" (list $ "trial-kafka") | nindent 2 }}
  annotations:
    kubernetes.io/description: Not for production. One broker, one copy of each record, no TLS and no login.
    probewatch/data-node: {{ quote $node }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "probewatch.selector" (list $ "trial-kafka") | nindent 6 }}
  template:
    metadata:
      {{- include "probewatch.podMetadata" (list $ "trial-kafka") | nindent 6 }}
    spec:
      {{- include "probewatch.podBasics" (list $ "trial-kafka") | nindent 6 }}
      {{- include "probewatch.placement" (list $ "trial-kafka") | nindent 6 }}
      securityContext:
        {{- include "probewatch.plainUser" $ | nindent 8 }}
        {{- if not .Values.openshift.enabled }}
        fsGroup: 65532
        {{- end }}
      {{- if $node }}
      nodeName: {{ quote $node }}
      initContainers:
        - name: own-folder
          image: {{ quote $image }}
          command: [chown, "65532:65532", /data]
          {{- include "probewatch.mayChangeOwners" $ | nindent 10 }}
          volumeMounts: [{name: data, mountPath: /data}]
      {{- end }}
      containers:
        - name: kafka
          image: {{ quote $image }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              {{- .Files.Get "files/trial-kafka.sh" | trim | nindent 14 }}
          env: [{name: ADDRESS, value: {{ include "probewatch.brokers" $ | quote }}}]
          ports: [{name: kafka, containerPort: 9092}]
          startupProbe: {tcpSocket: {port: kafka}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {tcpSocket: {port: kafka}}
          resources: {{ toJson $trial.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
        {{- if $node }}
        - {name: data, hostPath: {path: "/var/lib/{{ .Release.Namespace }}-{{ $name }}", type: DirectoryOrCreate}}
        {{- else }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "probewatch.metadata" (list $ "trial-kafka") | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ $trial.size }}}}
  {{- with $trial.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "probewatch.metadata" (list $ "trial-kafka") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # A resolver would otherwise remember for a while that the name does not exist.
  selector:
    {{- include "probewatch.selector" (list $ "trial-kafka") | nindent 4 }}
  ports: [{name: kafka, port: 9092}]
{{- end }}
