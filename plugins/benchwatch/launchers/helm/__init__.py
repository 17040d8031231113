"""Launches a Helm chart."""
