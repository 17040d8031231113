extends: _endpoint.yaml
load:
  lengths: [{isl: 4000, osl: 1, concurrency: 1}, {isl: 2000, osl: 500, cached_prompts: true}]
  concurrency: 16
  requests: 100
  streaming: false
  exact_output: false
  endpoint_type: completions
  prompts: aiperf
