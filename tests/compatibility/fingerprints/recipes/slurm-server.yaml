extends: _serving.yaml
# benchwatch's own engine scripts are part of this fingerprint.
cluster: slurm
matrix: {hardware: [gb200-fp4, gb200-fp8]}
launch:
  slurm: {model_dir: /lustre/r1, gpu_type: "{{ hardware }}", prefill_nodes: 2, prefill_workers: 1, decode_nodes: 2, decode_workers: 2}
load: {generator: sglang, rounds: 5}
