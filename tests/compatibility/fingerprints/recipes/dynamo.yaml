extends: _serving.yaml
cluster: gke
launch: {manifests: [../files/graph.yaml], dynamo_version: 0.6.0}
