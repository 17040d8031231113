# The launcher `script` runs a stand-in for a trainer, whose output is in the format `nanogpt`.
kind: training
cluster: local
model: gpt2
image: "nanogpt:1"
vars: {step_ms: 250}
training: {steps: 20}
launch:
  script:
    env: {IMAGE: "{{ image }}"}
    text: |
      echo "training $IMAGE"
      for step in $(seq 0 {{ steps - 1 }}); do
        echo "iter $step: loss 3.5000, time {{ step_ms }}.00ms"
      done
