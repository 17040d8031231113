import datetime as dt
import json

from google.cloud import bigquery

from benchwatch.results import open_results
from tests.support.rows import START, row

# What dashboards over ml-auto-solutions' table may read.
THEIRS = """run_id
model_id hardware_id software_id hardware_num_chips hardware_num_nodes result_success update_person_ldap
run_source run_type run_release_status experiment_id configs_container_version configs_framework configs_env
configs_xla_flags configs_dataset workload_gbs workload_sequence_length workload_precision workload_optimizer
workload_others metrics_step_time metrics_mfu metrics_tokens_per_second metrics_e2e_time metrics_num_steps metrics_other
hardware_topology hardware_nccl_driver_nickname hardware_num_superblocks logs_artifact_directory logs_comments
logs_profile gcs_metrics_bucket metrics_tflops_per_second result_error cluster_name cloud_region start_time end_time
workload_type is_run_externally_visible update_timestamp"""


def test_the_view_has_their_columns_with_measured_values(dataset):
    store = open_results(dataset)
    measured = {
        **{"kind": "training", "model": "llama3.1-70b", "framework": "maxtext", "cluster": "east", "gpus": 256},
        **{"nodes": 32, "location": "us-east5-a", "last_step": 14, "format": "maxtext-stdout", "campaign": "nightly"},
        "metrics": {"step_time_s": 20.9, "tokens_per_s": 802_000, "mfu": 0.33},
        "recipe_json": json.dumps({"vars": {"hardware": "a4"}}),
        "started_at": START,
        "ended_at": START + dt.timedelta(seconds=400.5),
    }
    crashed = {"kind": "training", "framework": "megatron", "cluster": "a3mega", "status": "failed", "reason": "OOM"}
    store.write(
        [
            row("demo:1@sha256:ab", run_id="a", **measured),
            row("demo:2", run_id="b", metrics={}, **crashed),
            row("demo:3", run_id="c", kind="training", status="not_run"),
            row("demo:4", run_id="d", kind="serving"),
            row("demo:5", run_id="e", kind="training", trial=True),
        ]
    )
    good, bad = map(dict, store._query(f"SELECT * FROM `{store.project}.{store.dataset}.run_summary` ORDER BY run_id"))
    assert set(good) == set(THEIRS.split())
    expected = {
        **{"model_id": "llama3-1-70b", "hardware_id": "a4", "software_id": "jax_maxtext", "hardware_num_nodes": 32},
        **{"metrics_step_time": 20.9, "metrics_mfu": 0.33, "metrics_tokens_per_second": 802_000},
        **{"metrics_e2e_time": 400.5, "metrics_num_steps": 15, "result_success": True, "run_type": "perf_regression"},
        **{"configs_container_version": "demo:1", "cloud_region": "us-east5"},
    }
    assert {name: good[name] for name in expected} == expected
    names = "hardware_id", "software_id", "result_success", "result_error", "metrics_step_time", "metrics_num_steps"
    assert [bad[name] for name in names] == ["a3mega", "pytorch_megatron", False, "OOM", None, None]


def test_a_table_of_that_name_is_left_alone(dataset):
    store = open_results(dataset)
    theirs = bigquery.Table(f"{store.project}.{store.dataset}.run_summary", [bigquery.SchemaField("own", "STRING")])
    store._client.create_dataset(store.dataset)
    store._client.create_table(theirs)
    store.check()
    assert [field.name for field in store._client.get_table(theirs).schema] == ["own"]
