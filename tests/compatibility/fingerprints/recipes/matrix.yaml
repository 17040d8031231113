extends: _training.yaml
matrix: {precision: [bf16, fp8], gpus: [8]}
vars: {batch: "{{ 2 * gpus }}"}
launch: {command: [sh, train.sh, "{{ image }}", "{{ batch }}"]}
training: {global_batch_size: "{{ batch }}"}
