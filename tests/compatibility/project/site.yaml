artifacts: state/artifacts
results: state/results.db
clusters:
  local: {kind: local, workdir: state/work, gpu: h100, aiperf: {command: [sh, ./aiperf.sh]}}
