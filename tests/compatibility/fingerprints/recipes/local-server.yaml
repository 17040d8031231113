extends: _serving.yaml
launch: {command: [sh, serve.sh, "{{ image }}", "--port={{ port }}"]}
endpoint: "http://127.0.0.1:{{ port }}"
load: {isl: [128, 1000], concurrency: [1, 64], tokenizer: ../files/tokenizer}
