"""Launching a chart."""
