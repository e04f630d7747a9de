apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "probewatch.metadata" (list $ "config") | nindent 2 }}
data:
  config.yaml: |
    {{- include "probewatch.config" $ | nindent 4 }}
