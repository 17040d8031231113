extends: _endpoint.yaml
load: {trace: ../files/trace.jsonl}
