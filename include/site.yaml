# yaml-language-server: $schema=schemas/site.json
# Where recipes run and where their results go. docs/site.md has every key.
artifacts: ../var/artifacts # or gs://bucket/prefix
results: ../var/results.db # or bigquery://project/dataset
# nightly: {schedule: "0 3 * * *", finish_by: "08:00", gpu_hours: 500}
# notify: {slack: {conn_id: slack_default}, email: {to: perf@example.com}}
clusters:
  local: {kind: local, workdir: ../var/work, aiperf: {command: ../.venv-aiperf/bin/aiperf}}
  # For recipes/examples. Airflow reaches a cluster by `conn_id`, the command line by `context` or `ssh`.
  a3mega: {kind: kubernetes, conn_id: gke_a3mega, context: gke-a3mega, gpu: h100, gpus_per_node: 8}
  a3ultra: {kind: kubernetes, conn_id: gke_a3ultra, context: gke-a3ultra, gpu: h200, gpus_per_node: 8}
  a4: {kind: kubernetes, conn_id: gke_a4, context: gke-a4, gpu: b200, gpus_per_node: 8}
  gb200: {kind: slurm, conn_id: ssh_gb200, ssh: gb200-login, workdir: /lustre/benchwatch, gpu: gb200, gpus_per_node: 4}
  # For recipes/demo/tinylm-kubernetes.yaml: whichever cluster the kubeconfig makes current.
  current: {kind: kubernetes}
