# yaml-language-server: $schema=schemas/site.json
# `make quickstart` has a site of its own, so that it can never launch on a cluster that site.yaml names.
recipes: recipes/demo
artifacts: ../var/quickstart/artifacts
results: ../var/quickstart/results.db
clusters:
  local: {kind: local, workdir: ../var/quickstart/work, aiperf: {command: ../.venv-aiperf/bin/aiperf}}
