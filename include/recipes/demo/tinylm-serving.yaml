# yaml-language-server: $schema=../../schemas/recipe.json
# The demo's model behind an OpenAI-style server on this machine. `make quickstart-serving` installs aiperf and runs it.
kind: serving
cluster: local
model: tinylm
framework: numpy
image: "tinylm:{{ ds }}"
timeout: 10m
launch:
  command: ["{{ python }}", ../../workloads/tinylm/serve.py, "--port={{ port }}", "--version={{ image_tag }}"]
endpoint: "http://127.0.0.1:{{ port }}"
load: {isl: 64, osl: 32, concurrency: [1, 4, 16], requests: 64, tokenizer: ../../workloads/tinylm/tokenizer}
slo: {ttft_p99_ms: 2000, tpot_p50_ms: 10}
judge: {min_change: 0.5}
