extends: _endpoint.yaml
load:
  isl: 4000
  osl: 150
  pause: 30s
  generator: genai-perf
  phases: [{name: low, request_rate: 8, duration: 90s}, {name: high, request_rate: 25, duration: 3m}]
