# yaml-language-server: $schema=../../schemas/recipe.json
kind: training
model: tinylm
framework: numpy
precision: fp32
timeout: 5m
training: {steps: 60, global_batch_size: 16, sequence_length: 64, optimizer: adam}
metrics:
  peak_memory_mb: {pattern: 'peak memory: (\S+) MB', better: lower, unit: MB, min_change: 5%}
# A shared CPU is far noisier than a GPU node, where the default of 1% suits.
judge: {min_change: 0.5}
