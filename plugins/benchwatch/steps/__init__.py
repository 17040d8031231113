"""The steps of a run. None knows Airflow, and each can be repeated on another machine."""
