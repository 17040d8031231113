"""Which runs are made, and in what order."""
