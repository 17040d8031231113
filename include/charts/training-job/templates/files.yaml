apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
data:
  config.yaml: {{ .Values.workload_config | toJson }}
  launcher: {{ .Values.workload_launcher | toJson }}
