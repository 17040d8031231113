# Nothing is launched from here, so `sh` stands in for each load generator.
clusters:
  local: {kind: local, gpu: h100, aiperf: {command: sh}, genai_perf: {command: sh}}
  gke: {kind: kubernetes, context: never-used, gpu: h200, gpus_per_node: 8}
  slurm: {kind: slurm, workdir: /lustre/benchwatch, gpu: gb200, gpus_per_node: 4}
