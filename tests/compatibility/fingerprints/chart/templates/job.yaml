apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}
spec:
  parallelism: {{ .Values.nodes }}
  completions: {{ .Values.nodes }}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: {{ .Values.image | quote }}
          args: [{{ .Values.script | quote }}, {{ .Values.config | quote }}, {{ .Values.rate | quote }}]
          resources: {limits: {nvidia.com/gpu: 8}}
