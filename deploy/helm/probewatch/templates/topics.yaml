{{- if and .Values.topics.enabled (include "probewatch.brokers" $) }}
{{- /* A wrong broker should stop the install before anything runs. The trial's broker exists only afterwards. */}}
{{- $isTrial := .Values.trial.enabled }}
{{- $hook := $isTrial | ternary "post-install,post-upgrade" "pre-install,pre-upgrade" }}
{{- $before := dict "helm.sh/hook" $hook "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
# It can run before the rest exists, so it has its own account and its own copy of the configuration.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "probewatch.metadata" (list $ "topics") | nindent 2 }}
  annotations: {{ merge (dict) $before .Values.serviceAccount.annotations | toJson }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "probewatch.metadata" (list $ "topics") | nindent 2 }}
  annotations: {{ toJson $before }}
data:
  config.yaml: |
    {{- include "probewatch.config" $ | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "probewatch.metadata" (list $ "topics") | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0  # The command itself waits for brokers, so that Helm prints one error and not several.
  template:
    metadata:
      {{- include "probewatch.podMetadata" (list $ "topics") | nindent 6 }}
    spec:
      {{- include "probewatch.podBasics" (list $ "topics") | nindent 6 }}
      {{- if .Values.agent.apiServer }}
      {{- include "probewatch.agentPlacement" $ | nindent 6 }}
      {{- else }}
      # With the agents' tolerations it could be sent to a dead node, and Helm would wait for it in vain.
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      {{- with .Values.agent.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- end }}
      restartPolicy: Never
      {{- if not .Values.openshift.enabled }}
      # As the agents do, so that it runs before there is a CNI, and shows that a node can reach the brokers.
      hostNetwork: true
      dnsPolicy: {{ include "probewatch.hostDnsPolicy" $ }}
      {{- end }}
      securityContext:
        {{- include "probewatch.plainUser" $ | nindent 8 }}
      containers:
        - name: topics
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          resources: {requests: {cpu: 50m, memory: 96Mi}, limits: {memory: 256Mi}}
          args: [topics, apply, --wait={{ $isTrial | ternary 240 15 }}]
          env:
            {{- include "probewatch.env" (list $ "topics") | nindent 12 }}
          volumeMounts:
            {{- include "probewatch.mounts" (list $ "topics") | nindent 12 }}
      volumes:
        {{- include "probewatch.volumes" (list $ "topics") | nindent 8 }}
{{- end }}
