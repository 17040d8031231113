kind: training
cluster: local
model: llama3.1-8b
precision: bf16
gpus: 8
image: "trainer:{{ ds }}"
campaigns: [nightly]
launch:
  command: [sh, ../trainer.sh]
  env: {IMAGE: "{{ image }}"}
training: {steps: 12, global_batch_size: 64, sequence_length: 2048}
