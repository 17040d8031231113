"""The Airflow plugin. Operators and triggers need no registration: DAGs import them."""

from airflow.plugins_manager import AirflowPlugin


class BenchwatchPlugin(AirflowPlugin):
    name = "benchwatch"
