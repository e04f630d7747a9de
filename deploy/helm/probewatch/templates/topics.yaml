{{- if and .Values.topics.enabled .Values.kafka.brokers }}
# It runs before the rest exists, so it has its own copy of the configuration.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "probewatch.metadata" (list $ "topics") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  config.yaml: |
    {{- include "probewatch.config" $ | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "probewatch.metadata" (list $ "topics") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    spec:
      {{- include "probewatch.podBasics" $ | nindent 6 }}
      restartPolicy: Never
      automountServiceAccountToken: false
      # As the agents do, so that it runs before there is a CNI, and shows that a node can reach the brokers.
      hostNetwork: true
      dnsPolicy: Default
      tolerations: [{operator: Exists}]
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: topics
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          resources: {requests: {cpu: 50m, memory: 96Mi}, limits: {memory: 256Mi}}
          args: [topics, apply]
          volumeMounts:
            {{- include "probewatch.mounts" $ | nindent 12 }}
      volumes:
        {{- include "probewatch.volumes" (list $ "topics") | nindent 8 }}
{{- end }}
