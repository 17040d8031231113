apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ name }}"}
spec:
  selector: {matchLabels: {app: server}}
  template:
    metadata: {labels: {app: server}}
    spec:
      containers:
        - name: server
          image: "{{ image }}"
          command: [vllm, serve, "{{ model }}", "--tensor-parallel-size={{ gpus }}"]
          env: [{name: HF_TOKEN, value: not-a-real-token}]
          resources: {limits: {nvidia.com/gpu: "{{ gpus }}"}}
---
apiVersion: v1
kind: Service
metadata: {name: "{{ name }}"}
spec: {selector: {app: server}, ports: [{port: 8000}]}
