extends: _serving.yaml
cluster: gke
gpus: 2
launch: {manifests: [../files/server.yaml]}
