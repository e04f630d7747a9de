{{/*
`helm upgrade --reuse-values` brings none of a newer chart's defaults. So these templates take any value that 0.1.0 did
not have as possibly missing: hence `(.Values.trial).enabled`, `dig` and `default`.
*/}}

{{- define "probewatch.name" -}}
{{ (contains "probewatch" .Release.Name | ternary .Release.Name (printf "%s-probewatch" .Release.Name)) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "probewatch.selector" -}}
app.kubernetes.io/name: probewatch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "probewatch.metadata" -}}
name: {{ include "probewatch.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels:
  {{- include "probewatch.selector" . | nindent 2 }}
{{- end }}

{{- define "probewatch.brokers" -}}
{{- if include "probewatch.standalone" $ }}
{{- /* With no brokers, every service that needs them is left out. */}}
{{- else if not (.Values.trial).enabled }}
{{- .Values.kafka.brokers }}
{{- else if has .Values.kafka.brokers (list "" "kafka:9092") }}
{{- include "probewatch.name" $ }}-trial-kafka.{{ .Release.Namespace }}.svc:9092
{{- else }}
{{- fail "trial.enabled starts a broker of its own. Leave out either it or kafka.brokers." }}
{{- end }}
{{- end }}

{{/* The services of deployments.yaml that are wanted, as words. */}}
{{- define "probewatch.deployments" -}}
{{- range list "collector" "compactor" "view" "alerter" "publisher" "exporter" }}
{{- if and (include "probewatch.brokers" $) (get $.Values . | default dict).enabled }} {{ . }}{{ end }}
{{- end }}
{{- if and (include "probewatch.brokers" $) (include "probewatch.correlator" $ | fromJson).enabled }} correlator{{ end }}
{{- end }}

{{/* The correlator's values. Like the compactor it serves every cluster of its Kafka, so by default it runs where that does. */}}
{{- define "probewatch.correlator" -}}
{{- $defaults := dict "enabled" .Values.compactor.enabled "replicas" 1
  "resources" (dict "requests" (dict "cpu" "50m" "memory" "128Mi") "limits" (dict "memory" "1Gi")) }}
{{- range $key, $value := .Values.correlator }}{{ $_ := set $defaults $key $value }}{{ end }}
{{- toJson $defaults }}
{{- end }}

{{/* A setting that is newer than 0.1.0 is left out unless it is given: an old pod that restarts reads this too. */}}
{{- define "probewatch.config" -}}
{{- $kafka := .Values.kafka }}
{{- $config := dict "cluster" .Values.cluster "alertmanagers" .Values.alerter.alertmanagers "kafka_tls" $kafka.tls }}
{{- $optional := dict "kafka" (include "probewatch.brokers" $) "kafka_sasl" $kafka.sasl "kafka_user" $kafka.user
  "kafka_aws_region" $kafka.awsRegion "kafka_compression" $kafka.compression "topic_config" .Values.topics.config }}
{{- range $key, $value := $optional }}
{{- if $value }}{{ $_ := set $config $key $value }}{{ end }}
{{- end }}
{{- range $key, $setting := dict "password" "kafka_password_file" "ca" "kafka_ca" "cert" "kafka_cert" "key" "kafka_key" }}
{{- with get $kafka.secret $key }}{{ $_ := set $config $setting (printf "/secrets/kafka/%s" .) }}{{ end }}
{{- end }}
{{- mergeOverwrite $config .Values.config | toYaml }}
{{- end }}

{{/*
For pods on the node's network that use Kafka. Only the cluster's DNS knows Service names, and a broker may advertise
one whatever its first address is. But whoever sets agent.apiServer needs the agent before that DNS can work.
*/}}
{{- define "probewatch.hostDnsPolicy" -}}
{{- $brokers := include "probewatch.brokers" $ }}
{{- $hasServiceName := regexMatch `(^|,) *[a-z][a-z0-9-]*(\.[a-z0-9-]+)?:|\.svc[.:]` $brokers }}
{{- if .Values.agent.dnsPolicy }}
{{- .Values.agent.dnsPolicy }}
{{- else if or $hasServiceName (and $brokers (not .Values.agent.apiServer)) -}}
ClusterFirstWithHostNet
{{- else -}}
Default
{{- end }}
{{- end }}
