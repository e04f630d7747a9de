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
{{- else if not .Values.trial.enabled }}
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
{{- if and (include "probewatch.brokers" $) (get $.Values .).enabled }} {{ . }}{{ end }}
{{- end }}
{{- /* Like the compactor, the correlator serves every cluster of its Kafka, so by default it runs where that does. */}}
{{- if and (include "probewatch.brokers" $) (dig "enabled" .Values.compactor.enabled .Values.correlator) }} correlator{{ end }}
{{- end }}

{{/* "true" if an object of the Prometheus operator is wanted, or else nothing. Takes (list $ VALUE KIND). */}}
{{- define "probewatch.wantsMonitoring" -}}
{{- $choice := index . 1 | toString }}
{{- $hasDefinition := (first .).Capabilities.APIVersions.Has (printf "monitoring.coreos.com/v1/%s" (last .)) }}
{{- if or (eq $choice "true") (and (eq $choice "auto") $hasDefinition) }}true{{ end }}
{{- end }}

{{/* "true" if the agents do not verify their kubelets, or else nothing. */}}
{{- define "probewatch.unverifiedKubelet" -}}
{{- $kubelet := .Values.agent.kubelet }}
{{- $isTrialWithoutCa := and .Values.trial.enabled (not $kubelet.caFile) }}
{{- if or $kubelet.insecureSkipVerify $isTrialWithoutCa .Values.config.kubelet_insecure }}true{{ end }}
{{- end }}

{{/* The settings that every service shares. An empty value is left out, so that the setting's own default holds. */}}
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
