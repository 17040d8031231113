# yaml-language-server: $schema=../../schemas/recipe.json
kind: training
model: tinylm
framework: numpy
precision: fp32
timeout: 5m
training: {steps: 60, global_batch_size: 16, sequence_length: 64, optimizer: adam}
metrics:
  peak_memory_mb: {pattern: 'peak memory: (\S+) MB', better: lower, unit: MB, min_change: 5%}
  # On a shared CPU, stalls come from other programs. And after only six noisy nights, each further metric that is
  # judged raises the bar for an alarm. These three are stored and drawn all the same.
  step_time_mean_s: {judged: false}
  stall_s: {judged: false}
  final_loss: {judged: false}
# A shared CPU is far noisier than a GPU node, where the default of 1% suits.
judge: {min_change: 0.5}
