kind: serving
cluster: local
model: meta-llama/Llama-3.1-8B-Instruct
image: "server:{{ ds }}"
load: {isl: 1000, osl: 100, concurrency: 8}
