# yaml-language-server: $schema=../../schemas/recipe.json
# The same trainer through the shipped chart, on two pods without GPUs. Any image with Python and NumPy will do:
#   benchwatch run tinylm-kubernetes --image IMAGE
extends: _tinylm.yaml
cluster: current
launch:
  helm:
    chart: ../../charts/training-job
    set:
      workload.image: "{{ image }}"
      workload.nodes: 2
      workload.command: [python3, /workload/launcher]
      workload.args: ["--steps={{ steps }}"]
    set_file:
      workload_launcher: ../../workloads/tinylm/train.py
