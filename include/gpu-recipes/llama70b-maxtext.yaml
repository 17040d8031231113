# yaml-language-server: $schema=../schemas/recipe.json
# Google's MaxText recipe for Llama 3.1 70B on 32 nodes of H200. It is rendered and validated, but has not run on GPUs.
# Checking it fetches from GitHub, so it is outside the recipes folder: name it by its path, or copy it there.
kind: training
cluster: a3ultra
model: llama3.1-70b
precision: fp8
gpus: 256
image: "registry.example.com/maxtext:{{ ds }}"
timeout: 45m
training: {steps: 30}
launch:
  helm:
    source: {git: "https://github.com/AI-Hypercomputer/gpu-recipes", ref: 2e1fd5efbf1af9c08f8ac50b9d7fef2cfa675b68}
    chart: src/helm-charts/a3ultra/jobset
    values: training/a3ultra/llama3-1-70b/maxtext-pretraining-gke/values.yaml
    config: src/frameworks/a3ultra/maxtext-configs/llama3-1-70b-256gpus-a3u-fp8.yaml
    bucket: my-bucket # Leave it out if the site's artifacts are in Cloud Storage.
