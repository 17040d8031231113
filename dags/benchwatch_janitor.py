"""Remove what dead runs left on the clusters, give those runs their rows, and retry any unwritten rows."""

import datetime as dt

from airflow.sdk import DAG

from benchwatch.operators import JanitorOperator, janitor_form, schedule_of

with DAG(
    "benchwatch_janitor",
    schedule=schedule_of("janitor", __file__),
    start_date=dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
    catchup=False,
    max_active_runs=1,
    params=janitor_form(),
    doc_md=__doc__,
    tags=["benchwatch"],
) as dag:
    JanitorOperator(task_id="janitor")
