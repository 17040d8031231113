"""A run's folder in the artifact store: its state, its heartbeat, its rows, and the indexes of all runs."""
