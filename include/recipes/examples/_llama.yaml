# yaml-language-server: $schema=../../schemas/recipe.json
# Llama 3.1 8B on two nodes of H100 (a3mega), H200 (a3ultra) and B200 (a4), on synthetic data.
# These are starting points: they are rendered and validated by a Kubernetes API server, but have not run on GPUs.
kind: training
matrix:
  cluster: [a3mega, a3ultra, a4]
  precision: [bf16, fp8]
model: llama3.1-8b
gpus: 16
timeout: 45m
campaigns: [] # [nightly], once the image and the cluster are yours
training: {steps: 30, sequence_length: 8192}
launch:
  helm:
    chart: ../../charts/training-job
    values: ["../../values/{{ cluster }}.yaml"]
    set:
      workload.image: "{{ image }}"
      workload.gpus: "{{ gpus }}"
      queue: "{{ queue }}"
      artifacts.location: "{{ artifacts }}"
