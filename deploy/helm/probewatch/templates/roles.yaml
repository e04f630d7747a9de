{{- $roles := dict
  "agent" `[{apiGroups: [""], resources: [pods], verbs: [list, watch]}, {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}]`
  "kubelet-metrics" `[{apiGroups: [""], resources: [nodes/metrics], verbs: [get]}]`
  "collector" `[{apiGroups: [""], resources: [events, namespaces, nodes, pods], verbs: [list, watch]},
    {apiGroups: [apps], resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]},
    {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch]}]`
  "publisher" `[{apiGroups: [events.k8s.io], resources: [events], verbs: [create]}]`
  "doctor" `[{apiGroups: [""], resources: [nodes], verbs: [list]}]` }}
{{- $trial := .Values.trial.enabled | ternary " trial-kafka" "" }}
{{- $web := (include "probewatch.web" $ | fromJson).enabled | ternary " web" "" }}
{{- $onNodes := " agent node-redis" }}
{{- if include "probewatch.standalone" $ }}
{{- /* With no Kafka, the page does the collector's work. */}}
{{- $_ := set $roles "web" $roles.collector }}
{{- $onNodes = "" }}
{{- else if include "probewatch.unverifiedKubelet" $ }}
{{- $onNodes = print $onNodes " kubelet-metrics" }}
{{- end }}
{{- if .Values.config.alert_logs }}
{{- $logs := `{apiGroups: [""], resources: [pods, pods/log], verbs: [get]}` }}
{{- $_ := set $roles "alerter" (printf "[%s]" $logs) }}
{{- with $roles.web }}{{ $_ := set $roles "web" (printf "%s, %s]" (trimSuffix "]" .) $logs) }}{{ end }}
{{- end }}
{{- range print "doctor" $onNodes $trial $web (include "probewatch.deployments" $) | splitList " " }}
{{- $name := printf "%s-%s" (include "probewatch.name" $) . }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "probewatch.metadata" (list $ .) | nindent 2 }}
  {{- /* They can grant a cloud's role, which the account for the metrics must not have. */}}
  {{- with and (ne . "kubelet-metrics") $.Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: {{ hasKey $roles . }}
{{- with get $roles . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Release.Namespace }}:{{ $name }}
rules: {{ . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $.Release.Namespace }}:{{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $.Release.Namespace }}:{{ $name }}"}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}]
{{- end }}
{{- end }}
