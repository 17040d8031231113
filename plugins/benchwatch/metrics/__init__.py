"""Reads what a trainer or a load generator wrote, and works out the metrics of the run."""
