"""The steps of a run, one module each, and their `order`. No step knows Airflow, and each can be repeated anywhere."""
