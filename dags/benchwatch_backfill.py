"""Measure recipes across a list of images, a range of dates or a range of registry tags. Trigger it again to resume."""

from airflow.sdk import DAG

from benchwatch.operators import backfill_form, benchmark, judge, plan_backfill, plan_reruns, run_controls

with DAG(
    "benchwatch_backfill",
    schedule=None,
    is_paused_upon_creation=False,
    params=backfill_form(),
    doc_md=__doc__,
    tags=["benchwatch"],
) as dag:
    runs = plan_backfill()
    reruns = plan_reruns(benchmark(runs))
    judge(runs, run_controls(runs, benchmark(reruns)))
