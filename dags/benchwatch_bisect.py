"""Find the first bad image between a good and a bad one. Each DAG run does one round, and triggers the next."""

from airflow.sdk import DAG

from benchwatch.operators import benchmark, bisect_form, judge, next_round, plan_bisect

with DAG(
    "benchwatch_bisect",
    schedule=None,
    is_paused_upon_creation=False,
    params=bisect_form(),
    doc_md=__doc__,
    tags=["benchwatch"],
) as dag:
    runs = plan_bisect()
    judge(runs, next_round(benchmark(runs)))
