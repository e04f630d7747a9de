{{- $name := include "probewatch.name" $ }}
{{- $isStandalone := include "probewatch.standalone" $ }}
{{- $tokenSecret := include "probewatch.tokenSecret" $ }}
{{- if .Values.monitoring.serviceMonitor }}
{{- $agent := empty $isStandalone | ternary "agent" "" }}
{{- $web := (include "probewatch.web" $ | fromJson).enabled | ternary " web" "" }}
{{- range print $agent $web (include "probewatch.deployments" $) | splitList " " | compact }}
{{- /* The port's name decides whether Prometheus sends the token, so that only those who ask for it get it. */}}
{{- $portName := and (not (empty $tokenSecret)) (has . (list "alerter" "web")) | ternary "guarded-metrics" "metrics" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- /* The page has a Service of its own, which a proxy or an Ingress reaches. */}}
  {{- include "probewatch.metadata" (list $ (eq . "web" | ternary "web-metrics" .)) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "probewatch.selector" (list $ .) | nindent 4 }}
  ports: [{name: {{ $portName }}, port: {{ eq . "agent" | ternary $.Values.agent.port 9470 }}}]
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: probewatch, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  endpoints:
    - port: metrics
      honorLabels: true  # `namespace` and `pod` name the watched workload, not probewatch's own
    {{- with $tokenSecret }}
    - port: guarded-metrics
      honorLabels: true
      authorization: {credentials: {name: {{ quote . }}, key: {{ quote $.Values.web.secret.token }}}}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- $file := .Files.Get "files/rules.yaml" | fromYaml }}
  {{- range $group := $file.groups }}
  {{- range .rules }}
  {{- /* It fires when there is no compactor, and a standalone install has none. */}}
  {{- if and $isStandalone (eq .alert "ProbewatchCompactorIdle") }}{{ $_ := set $group "rules" (without $group.rules .) }}{{ end }}
  {{- end }}
  {{- end }}
  {{- toYaml $file | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  probewatch.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
