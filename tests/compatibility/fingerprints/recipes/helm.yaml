extends: _training.yaml
cluster: gke
gpus: 16
launch:
  helm:
    chart: ../chart
    values: [../files/values.yaml]
    set: {image: "{{ image }}", rate: 0.5}
    set_file: {config: ../files/config.yaml, script: ../files/train.sh}
training: {steps: 20}
