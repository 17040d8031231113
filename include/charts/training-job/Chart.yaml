apiVersion: v2
name: training-job
description: A multi-node training run as one Indexed Job, with a headless Service for its ranks to meet at
version: 0.1.0
kubeVersion: ">=1.28.0-0"
