{{/* The alerter's receivers, for its own pod and for the standalone page's. Both mount its Secret at /secrets/own. */}}

{{- define "probewatch.receiverFlags" -}}
{{- with .Values.alerter.user }}
- {{ printf "--alert-user=%s" . | quote }}
{{- end }}
{{- range $key, $flag := dict "token" "alert-token-file" "password" "alert-password-file" "ca" "alert-ca" "cert" "alert-cert" "key" "alert-key" }}
{{- with get $.Values.alerter.secret $key }}
- --{{ $flag }}=/secrets/own/{{ . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "probewatch.receiverEnv" -}}
{{- $secret := .Values.alerter.secret }}
{{- range $key, $setting := dict "webhooks" "WEBHOOKS" "notify" "NOTIFY" "heartbeatUrl" "HEARTBEAT_URL" }}
{{- with get $secret $key }}
{{- $name := required (printf "alerter.secret.name is needed with alerter.secret.%s" $key) $secret.name }}
- {name: PROBEWATCH_{{ $setting }}, valueFrom: {secretKeyRef: {name: {{ quote $name }}, key: {{ quote . }}}}}
{{- end }}
{{- end }}
{{- end }}
