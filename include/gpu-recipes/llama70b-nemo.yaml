# yaml-language-server: $schema=../schemas/recipe.json
# Google's NeMo recipe for the same model and nodes.
extends: llama70b-maxtext.yaml
image: "registry.example.com/nemo:{{ ds }}"
launch:
  helm:
    values: training/a3ultra/llama3_70b/nemo-gke/nemo2407/recipe/values.yaml
    config: src/frameworks/a3ultra/nemo-configs/llama3-1-70b-256gpus-a3ultra-fp8.yaml
