"""The clients for Kubernetes, Slurm and local processes."""
