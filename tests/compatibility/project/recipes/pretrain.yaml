# It is 10% slower from 7 March, and that regression is open.
extends: _training.yaml
launch:
  env: {RECIPE: pretrain}
