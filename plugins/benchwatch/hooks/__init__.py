"""Airflow connections, as plain descriptions for the steps."""
