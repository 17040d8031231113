extends: _training.yaml
precision: fp8
gpus: 8
launch:
  command: ["{{ python }}", train.py, "--image={{ image }}", "--steps={{ steps }}", "--out={{ artifacts }}", "--tag=größe"]
training: {steps: 30, global_batch_size: 64, sequence_length: 4096, window: "10:29", profiler_steps: "5:7"}
