{{/* What the pods have in common. Those that say so take (list $ COMPONENT), and the rest take $. */}}

{{/* Takes (list $ COMPONENT). It ends inside the annotations, so that the caller can add one. */}}
{{- define "probewatch.podMetadata" -}}
{{- $values := (first .).Values }}
{{- $own := get $values (last . | replace "node-redis" "nodeRedis") | default dict -}}
labels:
  {{- include "probewatch.selector" . | nindent 2 }}
  {{- with merge (dict) ($own.podLabels | default dict) $values.podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
annotations:
  {{- with merge (dict) ($own.podAnnotations | default dict) $values.podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "probewatch.podBasics" -}}
serviceAccountName: {{ include "probewatch.name" (first .) }}-{{ last . }}
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
{{- end }}

{{/* Where a pod that is not on every node may run. Takes (list $ COMPONENT). */}}
{{- define "probewatch.placement" -}}
{{- $values := (first .).Values }}
{{- $own := get $values (last .) | default dict -}}
nodeSelector: {{ merge (dict) $values.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
tolerations: {{ toJson $values.tolerations }}
{{- with $own.affinity | default $values.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- with $own.priorityClassName | default $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* The nodes that get an agent. */}}
{{- define "probewatch.agentPlacement" -}}
nodeSelector: {{ toJson .Values.agent.nodeSelector }}
tolerations: {{ toJson .Values.agent.tolerations }}
{{- with .Values.agent.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The lines of a securityContext for a pod that uses the node's folders. */}}
{{- define "probewatch.nodeUser" -}}
runAsUser: {{ int .Values.agent.runAsUser }}
runAsGroup: {{ int .Values.agent.socketGroup }}
seccompProfile: {type: RuntimeDefault}
{{- with .Values.agent.seLinuxOptions }}
seLinuxOptions: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The lines of a securityContext for any other pod. OpenShift assigns a UID, and refuses one of our choosing. */}}
{{- define "probewatch.plainUser" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- if not .Values.openshift.enabled }}
runAsUser: 65532
runAsGroup: 65532
{{- end }}
{{- end }}

{{- define "probewatch.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "probewatch.confined" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The items of a list that is given for every pod, and then the component's own. Takes (list $ COMPONENT KEY). */}}
{{- define "probewatch.extra" -}}
{{- $values := (first .).Values }}
{{- $own := get $values (index . 1) | default dict }}
{{- range concat (get $values (last .)) (get $own (last .) | default list) }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* These three take (list $ COMPONENT). */}}
{{- define "probewatch.env" -}}
- {name: PROBEWATCH_HELM_RELEASE, value: {{ quote (first .).Release.Name }}}
{{- include "probewatch.extra" (append . "extraEnv") }}
{{- end }}

{{- define "probewatch.mounts" -}}
- {name: config, mountPath: /etc/probewatch, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- if (first .).Values.kafka.secret.name }}
- {name: kafka, mountPath: /secrets/kafka, readOnly: true}
{{- end }}
{{- include "probewatch.extra" (append . "extraVolumeMounts") }}
{{- end }}

{{- define "probewatch.volumes" -}}
- {name: config, configMap: {name: {{ include "probewatch.name" (first .) }}-{{ eq (last .) "topics" | ternary "topics" "config" }}}}
- {name: tmp, emptyDir: {sizeLimit: 64Mi}}
{{- with (first .).Values.kafka.secret.name }}
- {name: kafka, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- include "probewatch.extra" (append . "extraVolumes") }}
{{- end }}

{{- define "probewatch.nodeMounts" -}}
- {name: state, mountPath: /var/lib/probewatch}
- {name: sockets, mountPath: /run/probewatch}
{{- end }}

{{- define "probewatch.nodeVolumes" -}}
- {name: state, hostPath: {path: {{ quote .Values.agent.stateDir }}, type: DirectoryOrCreate}}
- {name: sockets, hostPath: {path: {{ quote .Values.agent.socketDir }}, type: DirectoryOrCreate}}
{{- end }}

{{- define "probewatch.mayChangeOwners" -}}
securityContext:
  runAsUser: 0
  runAsNonRoot: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL], add: [CHOWN, FOWNER]}
resources: {requests: {cpu: 5m, memory: 16Mi}, limits: {memory: 64Mi}}
{{- end }}

{{/* The rest of the init container of the agent and of the node's Redis. */}}
{{- define "probewatch.ownFolders" -}}
command:
  - sh
  - -ec
  - |
    {{- .Files.Get "files/own-folders.sh" | trim | nindent 4 }}
env: [{name: OWNER, value: "{{ int .Values.agent.runAsUser }}:{{ int .Values.agent.socketGroup }}"}]
{{ include "probewatch.mayChangeOwners" $ }}
volumeMounts:
  {{- include "probewatch.nodeMounts" $ | nindent 2 }}
{{- end }}

{{/*
The node whose disk holds a component's data, or nothing if a claim does. kubeadm and EKS come with no default
StorageClass, and there a claim would stay Pending. A choice once made is kept. Takes (list $ COMPONENT STORAGE_CLASS).
*/}}
{{- define "probewatch.dataNode" -}}
{{- $root := first . }}
{{- $installed := lookup "apps/v1" "Deployment" $root.Release.Namespace (printf "%s-%s" (include "probewatch.name" $root) (index . 1)) }}
{{- if $installed }}
{{- dig "metadata" "annotations" "probewatch/data-node" "" $installed }}
{{- else if not (last .) }}
{{- $candidates := list }}
{{- range $node := (lookup "v1" "Node" "" "").items }}
{{- $fits := and (not .spec.taints) (eq .status.nodeInfo.operatingSystem "linux") }}
{{- range $label, $value := $root.Values.nodeSelector }}
{{- if ne (get $node.metadata.labels $label) $value }}{{ $fits = false }}{{ end }}
{{- end }}
{{- if $fits }}{{ $candidates = append $candidates .metadata.name }}{{ end }}
{{- end }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- if eq (dig "metadata" "annotations" "storageclass.kubernetes.io/is-default-class" "" .) "true" }}{{ $candidates = list }}{{ end }}
{{- end }}
{{- first $candidates | default "" }}
{{- end }}
{{- end }}

{{/* A document of its own, to follow a Deployment. Takes (list $ COMPONENT). */}}
{{- define "probewatch.disruptionBudget" -}}
{{- $values := (first .).Values }}
{{- $own := get $values (last .) | default dict }}
{{- $budget := mergeOverwrite (dict) $values.podDisruptionBudget ($own.podDisruptionBudget | default dict) }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "probewatch.metadata" . | nindent 2 }}
spec:
  {{- if hasKey $budget "minAvailable" }}
  minAvailable: {{ toJson $budget.minAvailable }}
  {{- else }}
  maxUnavailable: {{ dig "maxUnavailable" 1 $budget | toJson }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "probewatch.selector" . | nindent 6 }}
{{- end }}
{{- end }}
