{{- $redisFlags := dict "password" "redis-password-file" "sentinelPassword" "redis-sentinel-password-file" "ca" "redis-ca" "cert" "redis-cert" "key" "redis-key" }}
{{- range $name := include "probewatch.deployments" $ | splitList " " | compact }}
{{- $service := get $.Values $name }}
{{- $secret := dig "redis" "secret" (get $service "secret" | default dict) $service }}
{{- /* The alerter's metrics name workloads, so the token that guards the page guards them too. */}}
{{- $hasToken := and (eq $name "alerter") (include "probewatch.tokenSecret" $) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "probewatch.metadata" (list $ $name) | nindent 2 }}
spec:
  replicas: {{ $service.replicas | default 1 }}
  {{- if not $service.replicas }}
  strategy: {type: Recreate}  # two at once would say everything twice
  {{- end }}
  selector:
    matchLabels:
      {{- include "probewatch.selector" (list $ $name) | nindent 6 }}
  template:
    metadata:
      {{- include "probewatch.podMetadata" (list $ $name) | nindent 6 }}
        checksum/config: {{ include "probewatch.config" $ | sha256sum }}
    spec:
      {{- include "probewatch.podBasics" (list $ $name) | nindent 6 }}
      {{- include "probewatch.placement" (list $ $name) | nindent 6 }}
      securityContext:
        {{- include "probewatch.plainUser" $ | nindent 8 }}
      containers:
        - name: {{ $name }}
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10, failureThreshold: 6}
          resources: {{ toJson $service.resources }}
          ports: [{name: metrics, containerPort: 9470}]
          args:
            - {{ $name }}
            - --listen=[$(POD_IP)]:9470
            {{- with $service.redis }}
            - {{ required "view.redis.url is needed when view.enabled is true" .url | printf "--redis=%s" | quote }}
            {{- with .user }}
            - {{ printf "--redis-user=%s" . | quote }}
            {{- end }}
            {{- range $key, $flag := $redisFlags }}
            {{- with get $secret $key }}
            - --{{ $flag }}=/secrets/own/{{ . }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- if eq $name "alerter" }}
            {{- with (include "probewatch.web" $ | fromJson).pageUrl }}
            - {{ printf "--page-url=%s" . | quote }}
            {{- end }}
            {{- include "probewatch.receiverFlags" $ | nindent 12 }}
            {{- end }}
            {{- if $hasToken }}
            - --web-token-file=/secrets/web/token
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- if eq $name "alerter" }}
            {{- include "probewatch.receiverEnv" $ | nindent 12 }}
            {{- end }}
            {{- if eq $name "exporter" }}
            {{- /* These are no flags, so that `dead-letters resend` finds them under `kubectl exec`. */}}
            - {name: PROBEWATCH_OTLP_ENDPOINT, value: {{ required "exporter.endpoint is needed when exporter.enabled is true" $service.endpoint | quote }}}
            {{- range $key, $setting := dict "token" "TOKEN_FILE" "headers" "HEADERS_FILE" "ca" "CA" "cert" "CERT" "key" "KEY" }}
            {{- with get $secret $key }}
            - {name: PROBEWATCH_OTLP_{{ $setting }}, value: /secrets/own/{{ . }}}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- include "probewatch.env" (list $ $name) | nindent 12 }}
          volumeMounts:
            {{- include "probewatch.mounts" (list $ $name) | nindent 12 }}
            {{- if $secret.name }}
            - {name: own, mountPath: /secrets/own, readOnly: true}
            {{- end }}
            {{- if $hasToken }}
            - {name: token, mountPath: /secrets/web, readOnly: true}
            {{- end }}
      volumes:
        {{- include "probewatch.volumes" (list $ $name) | nindent 8 }}
        {{- with $secret.name }}
        - {name: own, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if $hasToken }}
        - {{ include "probewatch.tokenVolume" $ }}
        {{- end }}
{{- include "probewatch.disruptionBudget" (list $ $name) }}
{{- end }}
