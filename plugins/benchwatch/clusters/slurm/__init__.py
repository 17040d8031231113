"""The client for Slurm, which runs its commands on this machine or over SSH."""
