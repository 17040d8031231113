extends: _training.yaml
cluster: slurm
gpus: 8
launch:
  command: [bash, ../files/train.sh, "--steps={{ steps }}"]
  files: [../files/config.yaml]
  env: {NCCL_DEBUG: INFO}
  container: {mounts: ["/lustre/data:/data:ro"]}
  slurm: {tasks_per_node: 4, retries: 1, extra_slurm_args: [exclusive]}
training: {steps: 30}
