# A sweep of two points, of which the second misses the SLO.
kind: serving
cluster: local
model: fixed
image: "server:{{ ds }}"
campaigns: [nightly]
launch:
  command: [python3, ../server.py, "{{ port }}"]
  env: {IMAGE: "{{ image }}"}
endpoint: "http://127.0.0.1:{{ port }}/v1/"
load: {isl: 32, osl: 16, concurrency: [1, 2], requests: 8}
slo: {tpot_p50_ms: 15}
