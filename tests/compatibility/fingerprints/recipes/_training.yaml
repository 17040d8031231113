kind: training
cluster: local
model: llama3.1-8b
image: "trainer:{{ ds }}"
