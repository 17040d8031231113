"""A BigQuery view of the training results with the columns of ml-auto-solutions' `run_summary`, for its dashboards."""

NAME = "run_summary"
_UNKNOWN = "CAST(NULL AS STRING)"
_COLUMNS = {
    "run_id": "run_id",
    "model_id": "REPLACE(model, '.', '-')",
    "hardware_id": "COALESCE(JSON_VALUE(recipe_json, '$.vars.hardware'), cluster)",
    "software_id": "IF(framework = 'maxtext', 'jax_maxtext', CONCAT('pytorch_', framework))",
    "hardware_num_chips": "gpus",
    "hardware_num_nodes": "nodes",
    "result_success": "status = 'ok'",
    "result_error": "reason",
    "update_person_ldap": "requested_by",
    "update_timestamp": "recorded_at",
    "run_source": "IF(airflow_run_id IS NULL, 'manual', 'automation')",
    "run_type": (
        "IF(campaign IN ('nightly', 'backfill'), 'perf_regression', COALESCE(campaign, 'sample_helm_workload'))"
    ),
    "run_release_status": "'local'",
    "is_run_externally_visible": "FALSE",
    "experiment_id": "workload_name",
    "configs_container_version": "REGEXP_REPLACE(image, '@sha256:.*', '')",
    **dict.fromkeys(("configs_framework", "configs_env", "configs_xla_flags", "configs_dataset"), _UNKNOWN),
    "workload_type": "kind",
    "workload_gbs": "global_batch_size",
    "workload_sequence_length": "sequence_length",
    "workload_precision": "`precision`",
    "workload_optimizer": "optimizer",
    "workload_others": "recipe_json",
    "metrics_step_time": "step_time_s",
    "metrics_mfu": "mfu",
    "metrics_tokens_per_second": "tokens_per_s",
    "metrics_tflops_per_second": "tflops_per_gpu",
    "metrics_e2e_time": "TIMESTAMP_DIFF(ended_at, started_at, MILLISECOND) / 1000",
    "metrics_num_steps": "last_step + IF(format = 'megatron-stdout', 0, 1)",
    "metrics_other": "TO_JSON_STRING(STRUCT(step_time_mean_s, peak_tflops, window_first, window_last, verdict))",
    **dict.fromkeys(("hardware_topology", "hardware_nccl_driver_nickname", "hardware_num_superblocks"), _UNKNOWN),
    "logs_artifact_directory": "artifacts_url",
    "logs_comments": "COALESCE(comment, campaign)",
    "logs_profile": "profile_url",
    "gcs_metrics_bucket": "artifacts_url",
    "cluster_name": "cluster",
    "cloud_region": "REGEXP_REPLACE(location, '-[a-z]$', '')",
    "start_time": "started_at",
    "end_time": "ended_at",
}


def query(table: str) -> str:
    columns = ", ".join(f"{value} AS {name}" for name, value in _COLUMNS.items())
    return (
        f"SELECT {columns} FROM (SELECT * FROM `{table}` WHERE kind = 'training' "
        "QUALIFY ROW_NUMBER() OVER (PARTITION BY run_id, point ORDER BY recorded_at DESC) = 1) "
        "WHERE status != 'not_run' AND `void` IS NULL"
    )
