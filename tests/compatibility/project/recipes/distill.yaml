# Its batch size was edited on 6 March, and its series was carried over. It fails on 7 March, and is slower from 9 March.
extends: _training.yaml
launch:
  env: {RECIPE: distill}
