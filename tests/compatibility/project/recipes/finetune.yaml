# It is 10% slower from 7 March, and that was accepted.
extends: _training.yaml
launch:
  env: {RECIPE: finetune}
