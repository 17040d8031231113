# yaml-language-server: $schema=../../schemas/recipe.json
# NeMo 2 prints its steps, and benchwatch counts the FLOPs from the model's shape.
extends: _llama.yaml
name: "{{ cluster }}-{{ model }}-{{ gpus }}gpus-{{ precision }}-nemo"
framework: nemo
image: "registry.example.com/nemo:{{ ds }}"
vars: {batch: "{{ 8 * gpus }}"}
training: {global_batch_size: "{{ batch }}", optimizer: distributed_fused_adam}
launch:
  helm:
    set:
      workload.command:
        - sh
        - -c
        - >-
          exec torchrun --nnodes="$NNODES" --nproc-per-node="$GPUS_PER_NODE" --node-rank="$NODE_RANK"
          --master-addr="$MASTER_ADDR" --master-port="$MASTER_PORT" /workload/launcher "$@"
        - torchrun
      workload.args: ["--steps={{ steps }}", "--global-batch-size={{ batch }}", "--precision={{ precision }}"]
      # The Llama tokenizer is gated: kubectl create secret generic huggingface --from-literal=token=...
      workload.secretEnv.HF_TOKEN: {name: huggingface, key: token}
    set_file:
      workload_launcher: ../../workloads/nemo_llama.py
