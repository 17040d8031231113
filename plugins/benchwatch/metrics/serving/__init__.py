"""Reads what a load generator reported, and decides whether that is a valid result."""
