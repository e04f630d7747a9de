{{- if and .Values.openshift.enabled (not (include "probewatch.standalone" $)) }}
{{- $name := include "probewatch.name" $ }}
{{- $constraints := printf "%s-%s" .Release.Namespace $name }}
# What the agent and the node's Redis need, and no more. Every other pod fits the restricted SCC.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ $constraints }}
priority: 0
allowHostDirVolumePlugin: true
allowHostNetwork: true
allowHostIPC: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
allowedCapabilities: [CHOWN, FOWNER]
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "probewatch.metadata" (list $ "scc") | nindent 2 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ $constraints }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "probewatch.metadata" (list $ "scc") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-scc}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-agent, namespace: {{ .Release.Namespace }}}
  - {kind: ServiceAccount, name: {{ $name }}-node-redis, namespace: {{ .Release.Namespace }}}
{{- end }}
