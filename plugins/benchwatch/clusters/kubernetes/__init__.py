"""The client for a Kubernetes cluster."""
