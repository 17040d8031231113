# yaml-language-server: $schema=../../schemas/recipe.json
# A NumPy language model on this machine. Its image is only a version, which train.py is told.
extends: _tinylm.yaml
cluster: local
image: "tinylm:{{ ds }}"
campaigns: [nightly, reproducibility, backfill, bisect]
launch:
  command:
    - "{{ python }}"
    - ../../workloads/tinylm/train.py
    - --version={{ image_tag }}
    - --steps={{ steps }}
    - --metrics-file={{ artifacts }}/metrics.jsonl
