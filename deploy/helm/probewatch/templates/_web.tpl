{{/* "true" if the page is all that is installed, or else nothing. */}}
{{- define "probewatch.standalone" -}}
{{- /* Every template comes here before it reads a value. */}}
{{- if not (and .Values.standalone .Values.trial .Values.web .Values.correlator) }}
{{- fail "The chart's defaults are missing, since --reuse-values keeps an older chart's. Use --reset-then-reuse-values." }}
{{- end }}
{{- if .Values.standalone.enabled }}
{{- if or .Values.trial.enabled (not (has .Values.kafka.brokers (list "" "kafka:9092"))) }}
{{- fail "standalone.enabled uses no Kafka. Leave out either it, or kafka.brokers and trial.enabled." }}
{{- end -}}
true
{{- end }}
{{- end }}

{{/* The page's values, with those that follow from other values filled in. */}}
{{- define "probewatch.web" -}}
{{- $isStandalone := not (empty (include "probewatch.standalone" $)) }}
{{- $web := deepCopy .Values.web }}
{{- $_ := set $web "enabled" (dig "enabled" (or $isStandalone .Values.trial.enabled) $web) }}
{{- $_ := set $web "pathPrefix" ($web.pathPrefix | trimSuffix "/") }}
{{- if and $isStandalone (not $web.enabled) }}
{{- fail "standalone.enabled installs only the page. Leave out either it or web.enabled=false." }}
{{- else if and $web.enabled (not $isStandalone) (not (include "probewatch.brokers" $)) }}
{{- fail "web.enabled needs kafka.brokers. For a page with no Kafka, set standalone.enabled." }}
{{- end }}
{{- if and $web.enabled $web.ingress.enabled }}
{{- $host := required "web.ingress.host is needed when web.ingress.enabled is true" $web.ingress.host }}
{{- $scheme := empty $web.ingress.tlsSecret | ternary "http" "https" }}
{{- $_ := set $web "pageUrl" ($web.pageUrl | default (printf "%s://%s%s" $scheme $host $web.pathPrefix)) }}
{{- end }}
{{- toJson $web }}
{{- end }}

{{/* The name of the Secret that has the page's token, or nothing if there is no page or it asks for none. */}}
{{- define "probewatch.tokenSecret" -}}
{{- $web := include "probewatch.web" $ | fromJson }}
{{- if not $web.enabled }}
{{- else if $web.secret.name }}
{{- $web.secret.name }}
{{- else if not $web.loginByProxy }}
{{- include "probewatch.name" $ }}-web
{{- end }}
{{- end }}

{{- define "probewatch.tokenVolume" -}}
{name: token, secret: {secretName: {{ include "probewatch.tokenSecret" $ | quote }}, items: [{key: {{ quote .Values.web.secret.token }}, path: token}]}}
{{- end }}

{{/*
The node whose disk holds the history, or nothing if a claim does. A claim that an earlier release has left is used
again. OpenShift's restricted SCC allows no folder of a node.
*/}}
{{- define "probewatch.historyNode" -}}
{{- $history := (include "probewatch.web" $ | fromJson).history }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "%s-web" (include "probewatch.name" $)) }}
{{- if not (or $claim $history.existingClaim $history.storageClass .Values.openshift.enabled) }}
{{- include "probewatch.dataNode" (list $ "web" "") }}
{{- end }}
{{- end }}

{{/* `serve` refuses a file that another input has filled, so each input has a file of its own. */}}
{{- define "probewatch.historyFile" -}}
{{- $config := include "probewatch.config" $ | fromYaml }}
{{- $input := list "cluster" $config.cluster }}
{{- if not (include "probewatch.standalone" $) }}
{{- $clusters := .Values.web.clusters | sortAlpha }}
{{- $input = concat (list "topics" ($config.topic_prefix | default "probewatch.")) $clusters }}
{{- end -}}
history-{{ join " " $input | sha256sum | trunc 12 }}.sqlite
{{- end }}
