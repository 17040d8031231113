{{- define "gpusPerPod" -}}
{{- min (int .Values.workload.gpus) (int .Values.workload.gpusPerNode) -}}
{{- end -}}

{{- define "nodes" -}}
{{- $gpus := int .Values.workload.gpus -}}
{{- $perPod := int (include "gpusPerPod" .) -}}
{{- if not $gpus -}}
{{- int .Values.workload.nodes -}}
{{- else if mod $gpus $perPod -}}
{{- fail (printf "workload.gpus is %d, which does not fill whole nodes of %d" $gpus $perPod) -}}
{{- else -}}
{{- div $gpus $perPod -}}
{{- end -}}
{{- end -}}

{{/* A value as a string that arrives unchanged: Kubernetes would expand $(NAME) and halve $$. */}}
{{- define "verbatim" -}}
{{- (kindIs "string" . | ternary . (toJson .)) | replace "$" "$$" | toJson -}}
{{- end -}}
