"""Talking to Slurm, on this machine or over SSH."""
