{{- define "probewatch.name" -}}
{{ (contains "probewatch" .Release.Name | ternary .Release.Name (printf "%s-probewatch" .Release.Name)) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{/* These take (list $ COMPONENT). */}}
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

{{/* The Deployments that are wanted, as words. */}}
{{- define "probewatch.deployments" -}}
{{- range list "collector" "compactor" "view" "alerter" "publisher" }}
{{- if and $.Values.kafka.brokers (get $.Values .).enabled }} {{ . }}{{ end }}
{{- end }}
{{- end }}

{{- define "probewatch.config" -}}
{{- $kafka := .Values.kafka }}
{{- $config := dict "cluster" .Values.cluster "alertmanagers" .Values.alerter.alertmanagers "kafka_tls" $kafka.tls }}
{{- range $key, $value := dict "kafka" $kafka.brokers "kafka_sasl" $kafka.sasl "kafka_user" $kafka.user }}
{{- if $value }}{{ $_ := set $config $key $value }}{{ end }}
{{- end }}
{{- range $key, $setting := dict "password" "kafka_password_file" "ca" "kafka_ca" "cert" "kafka_cert" "key" "kafka_key" }}
{{- with get $kafka.secret $key }}{{ $_ := set $config $setting (printf "/secrets/kafka/%s" .) }}{{ end }}
{{- end }}
{{- mergeOverwrite $config .Values.config | toYaml }}
{{- end }}

{{- define "probewatch.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "probewatch.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "probewatch.podBasics" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- end }}

{{- define "probewatch.mounts" -}}
- {name: config, mountPath: /etc/probewatch, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- if .Values.kafka.secret.name }}
- {name: kafka, mountPath: /secrets/kafka, readOnly: true}
{{- end }}
{{- end }}

{{/* Takes (list $ CONFIGMAP). */}}
{{- define "probewatch.volumes" -}}
- {name: config, configMap: {name: {{ include "probewatch.name" (first .) }}-{{ last . }}}}
- {name: tmp, emptyDir: {sizeLimit: 64Mi}}
{{- with (first .).Values.kafka.secret.name }}
- {name: kafka, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}

{{- define "probewatch.probes" -}}
startupProbe: {httpGet: {path: /healthz, port: {{ . }}}, periodSeconds: 2, failureThreshold: 60}
readinessProbe: {httpGet: {path: /readyz, port: {{ . }}}, timeoutSeconds: 5}
livenessProbe: {httpGet: {path: /healthz, port: {{ . }}}, timeoutSeconds: 10, failureThreshold: 6}
{{- end }}

{{/* The kubelet makes host folders root's, and fsGroup does not apply to them. Takes (list $ UID FOLDER...). */}}
{{- define "probewatch.ownFolders" -}}
{{- $ := first . }}
{{- $folders := slice . 2 | join " " }}
command: [sh, -ec, "chown {{ index . 1 }}:{{ $.Values.agent.socketGroup | int }} {{ $folders }}; chmod 0750 {{ $folders }}"]
securityContext:
  runAsUser: 0
  runAsNonRoot: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL], add: [CHOWN, FOWNER]}
{{- end }}
