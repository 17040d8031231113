# One prefill and one decode worker. The model and the layout are filled in.
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata: {name: vllm}
spec:
  backendFramework: vllm
  services:
    Frontend:
      componentType: frontend
      replicas: 1
      extraPodSpec:
        mainContainer: {image: &image "nvcr.io/nvidia/ai-dynamo/vllm-runtime:1.3.1"}
    prefill:
      componentType: worker
      subComponentType: prefill
      replicas: 1
      extraPodSpec:
        mainContainer:
          image: *image
          command: [python3, -m, dynamo.vllm]
          env:
            - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hf-token-secret, key: HF_TOKEN, optional: true}}}
          args:
            - --model=model
            - --served-model-name=model
            - --disaggregation-mode=prefill
            - --kv-transfer-config
            - '{"kv_connector": "NixlConnector", "kv_role": "kv_both"}'
    decode:
      componentType: worker
      subComponentType: decode
      replicas: 1
      extraPodSpec:
        mainContainer:
          image: *image
          command: [python3, -m, dynamo.vllm]
          env:
            - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hf-token-secret, key: HF_TOKEN, optional: true}}}
          args:
            - --model=model
            - --served-model-name=model
            - --disaggregation-mode=decode
            - --kv-transfer-config
            - '{"kv_connector": "NixlConnector", "kv_role": "kv_both"}'
