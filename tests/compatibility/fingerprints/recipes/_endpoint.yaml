kind: serving
cluster: local
model: meta-llama/Llama-3.1-8B-Instruct
endpoint: http://127.0.0.1:8000
