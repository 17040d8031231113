# One prefill and one decode worker. The model and the layout are filled in.
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata: {name: trtllm}
spec:
  backendFramework: trtllm
  services:
    Frontend:
      componentType: frontend
      replicas: 1
      extraPodSpec:
        mainContainer: {image: &image "nvcr.io/nvidia/ai-dynamo/tensorrtllm-runtime:1.3.1"}
    prefill:
      componentType: worker
      subComponentType: prefill
      replicas: 1
      extraPodSpec:
        mainContainer:
          image: *image
          command: [python3, -m, dynamo.trtllm]
          env:
            - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hf-token-secret, key: HF_TOKEN, optional: true}}}
          args:
            - --model-path=model
            - --served-model-name=model
            - --disaggregation-mode=prefill
            - --override-engine-args
            - '{"cache_transceiver_config": {"backend": "DEFAULT"}}'
    decode:
      componentType: worker
      subComponentType: decode
      replicas: 1
      extraPodSpec:
        mainContainer:
          image: *image
          command: [python3, -m, dynamo.trtllm]
          env:
            - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hf-token-secret, key: HF_TOKEN, optional: true}}}
          args:
            - --model-path=model
            - --served-model-name=model
            - --disaggregation-mode=decode
            - --override-engine-args
            - '{"cache_transceiver_config": {"backend": "DEFAULT"}}'
