"""The waits that run in Airflow's triggerer."""
