"""Talking to Kubernetes and to local processes."""
