extends: _training.yaml
launch:
  command: [sh, train.sh, "--api-key=not-a-real-key"]
  env: {IMAGE: "{{ image }}", HF_TOKEN: not-a-real-token, RATE: 1.10, DAY: "{{ ds_nodash }}", WHO: "run {{ name }}"}
