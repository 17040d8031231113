apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ name }}"}
spec:
  selector: {matchLabels: {app: vllm}}
  template:
    metadata: {labels: {app: vllm}}
    spec:
      terminationGracePeriodSeconds: 5
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: server
          image: "{{ image }}"
          command: [vllm, serve, "{{ model }}", --port=8000, "--tensor-parallel-size={{ gpus }}"]
          env: [{name: HF_TOKEN, valueFrom: {secretKeyRef: {name: huggingface, key: token}}}]
          readinessProbe: {httpGet: {path: /health, port: 8000}, periodSeconds: 2, failureThreshold: 30}
          resources: {limits: {nvidia.com/gpu: "{{ gpus }}"}}
          volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
      volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
---
apiVersion: v1
kind: Service
metadata: {name: "{{ name }}"}
spec:
  selector: {app: vllm}
  ports: [{port: 8000}]
