"""Find a model's cheapest layout that meets latency targets. Each DAG run does one round, and triggers the next."""

from airflow.sdk import DAG

from benchwatch.operators import benchmark, judge, next_round, plan_profile, profile_form

with DAG(
    "benchwatch_profile",
    schedule=None,
    is_paused_upon_creation=False,
    params=profile_form(),
    doc_md=__doc__,
    tags=["benchwatch"],
) as dag:
    runs = plan_profile()
    judge(runs, next_round(benchmark(runs)))
