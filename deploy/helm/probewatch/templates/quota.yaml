{{- $class := .Values.agent.priorityClassName }}
{{- if and $class (or .Values.agent.resourceQuota .Values.trial.enabled) (not (include "probewatch.standalone" $)) }}
# GKE admits pods of a system priority class only to a namespace whose quota names that class. It is no real limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "probewatch.metadata" (list $ "agent") | nindent 2 }}
spec:
  hard: {pods: 100k}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [{{ quote $class }}]}]
{{- end }}
