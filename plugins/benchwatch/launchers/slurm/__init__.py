"""Launches jobs on Slurm: a Dynamo server, or a command under srun."""
