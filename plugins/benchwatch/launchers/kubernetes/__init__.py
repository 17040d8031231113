"""Follows a workload on Kubernetes, however it was launched."""
