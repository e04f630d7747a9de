{{- range $name := include "probewatch.deployments" $ | splitList " " | compact }}
{{- $service := get $.Values $name }}
{{- $secret := dig "redis" "secret" (get $service "secret" | default dict) $service }}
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
      labels:
        {{- include "probewatch.selector" (list $ $name) | nindent 8 }}
      annotations:
        checksum/config: {{ include "probewatch.config" $ | sha256sum }}
    spec:
      {{- include "probewatch.podBasics" $ | nindent 6 }}
      serviceAccountName: {{ include "probewatch.name" $ }}-{{ $name }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: {{ $name }}
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          {{- include "probewatch.probes" "metrics" | nindent 10 }}
          resources: {{ toJson $service.resources }}
          ports: [{name: metrics, containerPort: 9470}]
          args:
            - {{ $name }}
            - --listen=[$(POD_IP)]:9470
            {{- with $service.redis }}
            - --redis={{ required "view.redis.url is needed when view.enabled is true" .url }}
            {{- with .user }}
            - --redis-user={{ . }}
            {{- end }}
            {{- end }}
            {{- range $key, $flag := dict "password" "redis-password-file" "ca" "redis-ca" "cert" "redis-cert" "key" "redis-key" "token" "alert-token-file" }}
            {{- with get $secret $key }}
            - --{{ $flag }}=/secrets/own/{{ . }}
            {{- end }}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with $secret.webhooks }}
            - {name: PROBEWATCH_WEBHOOKS, valueFrom: {secretKeyRef: {name: {{ quote $secret.name }}, key: {{ quote . }}}}}
            {{- end }}
          volumeMounts:
            {{- include "probewatch.mounts" $ | nindent 12 }}
            {{- if $secret.name }}
            - {name: own, mountPath: /secrets/own, readOnly: true}
            {{- end }}
      volumes:
        {{- include "probewatch.volumes" (list $ "config") | nindent 8 }}
        {{- with $secret.name }}
        - {name: own, secret: {secretName: {{ quote . }}}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "probewatch.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "probewatch.selector" (list $ $name) | nindent 6 }}
{{- end }}
