extends: _serving.yaml
cluster: slurm
matrix: {hardware: [gb200-fp4, gb200-fp8]}
launch:
  slurm: {model_dir: /lustre/r1, gpu_type: "{{ hardware }}", agg_nodes: 4, agg_workers: 2, enable_multiple_frontends: true}
