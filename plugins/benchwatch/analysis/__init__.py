"""Pure functions from stored rows to order and verdicts."""
