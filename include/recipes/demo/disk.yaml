# yaml-language-server: $schema=../../schemas/recipe.json
# A job that times this machine's disk. It prints one metric and writes the other to a file: benchwatch run disk
kind: job
cluster: local
timeout: 5m
launch:
  command: ["{{ python }}", ../../workloads/disk/write.py, "{{ artifacts }}"]
metrics:
  write_mb_per_s: {pattern: 'at (\S+) MB/s', better: higher, unit: MB/s, at_least: 1}
  fsync_ms: {file: summary.json, key: fsync.ms, take: median, better: lower, unit: ms}
# A shared disk is noisy.
judge: {min_change: 0.5}
