{{- $web := include "probewatch.web" $ | fromJson }}
{{- if $web.enabled }}
{{- $name := printf "%s-web" (include "probewatch.name" $) }}
{{- $isStandalone := include "probewatch.standalone" $ }}
{{- $alerterSecret := and $isStandalone .Values.alerter.secret.name }}
{{- $tokenSecret := include "probewatch.tokenSecret" $ }}
{{- $history := $web.history }}
{{- $node := include "probewatch.historyNode" $ }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "probewatch.metadata" (list $ "web") | nindent 2 }}
  annotations:
    probewatch/data-node: {{ quote $node }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # Only one process can have the history open.
  selector:
    matchLabels:
      {{- include "probewatch.selector" (list $ "web") | nindent 6 }}
  template:
    metadata:
      {{- include "probewatch.podMetadata" (list $ "web") | nindent 6 }}
        checksum/config: {{ include "probewatch.config" $ | sha256sum }}
        {{- if $isStandalone }}
        probewatch/standalone: "true"  # It tells `doctor` to expect no agents.
        {{- end }}
    spec:
      {{- include "probewatch.podBasics" (list $ "web") | nindent 6 }}
      {{- include "probewatch.placement" (list $ "web") | nindent 6 }}
      securityContext:
        {{- include "probewatch.plainUser" $ | nindent 8 }}
        {{- if not .Values.openshift.enabled }}
        fsGroup: 65532
        {{- end }}
      {{- if $node }}
      nodeName: {{ quote $node }}
      initContainers:
        - name: own-folder
          {{- include "probewatch.image" $ | nindent 10 }}
          command: [chown, "65532:65532", /history]
          {{- include "probewatch.mayChangeOwners" $ | nindent 10 }}
          volumeMounts: [{name: history, mountPath: /history}]
      {{- end }}
      containers:
        - name: web
          {{- include "probewatch.image" $ | nindent 10 }}
          {{- include "probewatch.confined" $ | nindent 10 }}
          # It loads its state before it answers, so it gets ten minutes.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 300}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          # No load on the page's port, which an Ingress can open to anybody, may get the pod killed.
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10, failureThreshold: 6}
          resources: {{ toJson $web.resources }}
          ports: [{name: http, containerPort: 9480}, {name: metrics, containerPort: 9470}]
          # The kubelet connects to the pod's address and `kubectl port-forward` to its loopback, so it listens on every
          # address. [::] cannot be used where the kernel has no IPv6, so the pod's own address decides the family.
          command:
            - sh
            - -ec
            - |
              case $POD_IP in *:*) any='[::]' ;; *) any=0.0.0.0 ;; esac
              exec probewatch "$@" "--listen=$any:9480"
            - sh
          args:
            - serve
            - --monitoring-listen=[$(POD_IP)]:9470
            - --history-file=/history/{{ include "probewatch.historyFile" $ }}
            {{- /* A quarter of the volume is left for SQLite's log and temporary files, and for the file system. */}}
            - --history-bytes={{ mul (trimSuffix "Gi" $history.size | atoi) 768 1024 1024 }}
            {{- $optional := dict "history-days" $history.days "path-prefix" $web.pathPrefix "page-url" $web.pageUrl
              "clusters" (join "," $web.clusters) }}
            {{- range $flag, $value := $optional }}
            {{- if $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- if $tokenSecret }}
            - --web-token-file=/secrets/web/token
            {{- end }}
            {{- if $web.loginByProxy }}
            - --login-by-proxy
            {{- end }}
            {{- if $isStandalone }}
            {{- include "probewatch.receiverFlags" $ | nindent 12 }}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SQLITE_TMPDIR, value: /history}  # A large sort would not fit in /tmp.
            {{- if $isStandalone }}
            {{- include "probewatch.receiverEnv" $ | nindent 12 }}
            {{- end }}
            {{- include "probewatch.env" (list $ "web") | nindent 12 }}
          volumeMounts:
            {{- include "probewatch.mounts" (list $ "web") | nindent 12 }}
            - {name: history, mountPath: /history}
            {{- if $tokenSecret }}
            - {name: token, mountPath: /secrets/web, readOnly: true}
            {{- end }}
            {{- if $alerterSecret }}
            - {name: own, mountPath: /secrets/own, readOnly: true}
            {{- end }}
      volumes:
        {{- include "probewatch.volumes" (list $ "web") | nindent 8 }}
        {{- if $node }}
        - {name: history, hostPath: {path: "/var/lib/{{ .Release.Namespace }}-{{ $name }}", type: DirectoryOrCreate}}
        {{- else }}
        - {name: history, persistentVolumeClaim: {claimName: {{ $history.existingClaim | default $name | quote }}}}
        {{- end }}
        {{- if $tokenSecret }}
        - {{ include "probewatch.tokenVolume" $ }}
        {{- end }}
        {{- with $alerterSecret }}
        - {name: own, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- include "probewatch.disruptionBudget" (list $ "web") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "probewatch.metadata" (list $ "web") | nindent 2 }}
spec:
  selector:
    {{- include "probewatch.selector" (list $ "web") | nindent 4 }}
  ports: [{name: http, port: 9480, targetPort: http}]
{{- if not (or $node $history.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "probewatch.metadata" (list $ "web") | nindent 2 }}
  {{- /* A trial's claim goes with its broker's, since the offsets in it would mean nothing to the next broker. */}}
  {{- if not .Values.trial.enabled }}
  annotations:
    helm.sh/resource-policy: keep  # It can be the only copy of the history.
  {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ $history.size }}}}
  {{- with $history.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- if and $tokenSecret (not $web.secret.name) }}
{{- $installed := dig "data" $web.secret.token "" (lookup "v1" "Secret" .Release.Namespace $name) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "probewatch.metadata" (list $ "web") | nindent 2 }}
data:
  {{ quote $web.secret.token }}: {{ $installed | default (randAlphaNum 32 | b64enc) | quote }}
{{- end }}
{{- if $web.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "probewatch.metadata" (list $ "web") | nindent 2 }}
  {{- with $web.ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with $web.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $web.ingress.tlsSecret }}
  tls: [{hosts: [{{ quote $web.ingress.host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ quote $web.ingress.host }}
      http:
        paths:
          - path: {{ $web.pathPrefix | default "/" | quote }}
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: http}}}
{{- end }}
{{- end }}
