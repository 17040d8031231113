"""Every night: run each nightly recipe on that day's image, and judge it against its history."""

import datetime as dt

from airflow.sdk import DAG

from benchwatch.operators import benchmark, judge, plan_nightly

with DAG(
    "benchwatch_nightly",
    schedule="0 3 * * *",
    start_date=dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
    catchup=False,
    doc_md=__doc__,
    tags=["benchwatch"],
) as dag:
    runs = plan_nightly()
    judge(runs, benchmark(runs))
