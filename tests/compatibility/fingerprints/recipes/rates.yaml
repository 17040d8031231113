extends: _endpoint.yaml
load: {isl: 1000, osl: 100, request_rate: [0.5, 4], concurrency: 32, duration: 2m, warmup_duration: 10s, warmup_requests: 3}
