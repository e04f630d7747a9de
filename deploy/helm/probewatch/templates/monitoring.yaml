{{- $name := include "probewatch.name" $ }}
{{- $isStandalone := include "probewatch.standalone" $ }}
{{- $tokenSecret := include "probewatch.tokenSecret" $ }}
{{- if include "probewatch.wantsMonitoring" (list $ .Values.monitoring.serviceMonitor "ServiceMonitor") }}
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
{{- /* Some rules fire when a metric is absent, so by default they come only if the metrics may be scraped. */}}
{{- $isUnscraped := and (eq (toString .Values.monitoring.rules) "auto") (not .Values.monitoring.serviceMonitor) }}
{{- if and (include "probewatch.wantsMonitoring" (list $ .Values.monitoring.rules "PrometheusRule")) (not $isUnscraped) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- $file := .Files.Get "files/rules.yaml" | fromYaml }}
  {{- /* These fire when a service is missing, so each is left out of a release that has no such service. */}}
  {{- $services := include "probewatch.deployments" $ | splitList " " }}
  {{- $hasAlerter := or (has "alerter" $services) (not (empty $isStandalone)) }}
  {{- $applies := dict "ProbewatchCompactorIdle" (has "compactor" $services) "ProbewatchAlerterDown" $hasAlerter }}
  {{- range $group := $file.groups }}
  {{- range .rules }}
  {{- if not (dig .alert true $applies) }}{{ $_ := set $group "rules" (without $group.rules .) }}{{ end }}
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
