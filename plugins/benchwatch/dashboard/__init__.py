"""The dashboard inside Airflow."""
