apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata: {name: graph}
spec:
  services:
    Frontend: {componentType: frontend, extraPodSpec: {mainContainer: {image: "runtime:0.6.0"}}}
    VllmPrefillWorker:
      componentType: worker
      resources: {limits: {gpu: "2"}}
      extraPodSpec:
        mainContainer: {image: "runtime:0.6.0", command: [python3, -m, dynamo.vllm], args: [--model, old, --is-prefill-worker]}
    VllmDecodeWorker:
      componentType: worker
      replicas: 2
      resources: {limits: {gpu: "1"}}
      extraPodSpec:
        mainContainer: {image: "runtime:0.6.0", command: [python3, -m, dynamo.vllm], args: [--model, old]}
