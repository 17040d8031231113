apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: {{ .Release.Name | quote }}
