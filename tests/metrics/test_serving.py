"""`parse` and `ingest` of load generators' results."""

import json
from pathlib import Path

import pytest

from tests.support import logs


def spread(value, unit="ms"):
    return {"unit": unit, "avg": value, "p50": value, "p99": 2 * value}


def aiperf(concurrency=4, **changes):
    config = {
        "phases": [{"name": "warmup", "requests": 1}, {"requests": 100, "concurrency": concurrency}],
        "datasets": [{"prompts": {"isl": {"mean": 32.0}, "osl": {"mean": 16.0}}}],
    }
    averages = {"request_count": 100, "request_throughput": 5, "output_token_throughput": 80}
    averages |= {"output_sequence_length": 16, "effective_concurrency": concurrency, **changes.pop("averages", {})}
    latencies = {
        "time_to_first_token": spread(200),
        "inter_token_latency": spread(20),
        "request_latency": spread(0.5, "sec"),
    }
    blocks = {name: {"avg": value} for name, value in averages.items()}
    return {"aiperf_version": "0.13.0", "input_config": config, **blocks, **latencies, **changes}


VLLM = {
    "num_prompts": 100,
    "completed": 100,
    "max_concurrency": 4,
    "request_rate": "inf",
    "request_throughput": 5,
    "output_throughput": 80,
    "median_ttft_ms": 200,
    "median_tpot_ms": 20,
    "median_itl_ms": 999,
    "median_e2el_ms": 500,
}
SGLANG = {
    "completed": 100,
    "duration": 20,
    "request_rate": float("inf"),
    "output_throughput": 80,
    "total_output_tokens_retokenized": 1600,
    "median_ttft_ms": 200,
    "median_tpot_ms": 20,
    "median_e2e_latency_ms": 500,
}
OLD_AIPERF = {"records": {key.replace("time_to_first_token", "ttft"): value for key, value in aiperf().items()}}
GENAI_PERF = aiperf(input_config={"perf_analyzer": {"stimulus": {"concurrency": 4}}})
IN_SECONDS = {key.removesuffix("_ms"): value / 1000 if key.endswith("_ms") else value for key, value in VLLM.items()}


@pytest.mark.parametrize(
    ("result", "generator", "error_rate"),
    [
        (aiperf(), "aiperf 0.13.0", 0),
        (OLD_AIPERF, "aiperf 0.1", 0),
        (GENAI_PERF, "genai-perf", None),
        (VLLM, "vllm-bench", 0),
        (IN_SECONDS, "vllm-bench", 0),
        (SGLANG, "sglang-bench", None),
    ],
)
def test_every_layout_gives_the_same_metrics(parse, project, result, generator, error_rate):
    file = project.write("result.json", json.dumps(result, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    [run] = parse(file, "--gpus", 4, "--decode-gpus", 2, "--gpu-hour-price", 3.6)
    expected = {
        "requests_per_s": 5,
        "output_tokens_per_s": 80,
        "output_tokens_per_s_per_gpu": 20,
        "output_tokens_per_s_per_decode_gpu": 40,
        "output_tokens_per_s_per_user": 50,
        "cost_per_million_tokens": 50,
        "ttft_p50_ms": 200,
        "tpot_p50_ms": 20,
        "latency_p50_ms": 500,
    }
    assert {name: run["metrics"][name] for name in expected} == pytest.approx(expected)
    assert (run["valid"], run["load_generator"], run["metrics"]["error_rate"]) == (True, generator, error_rate)


def test_the_gap_between_chunks_is_not_tpot(parse, project):
    [run] = parse(project.write("result.json", json.dumps(VLLM | {"median_tpot_ms": 0.0})))
    assert run["metrics"]["tpot_p50_ms"] is None


ERRORS = [{"error_details": {"code": code, "message": "no"}, "count": count} for code, count in ((429, 1), (500, 3))]


@pytest.mark.parametrize(
    ("result", "problem"),
    [
        (
            aiperf(averages={"error_request_count": 4}, error_summary=ERRORS),
            "4 of 104 requests failed (3.8%); 3 x HTTP 500",
        ),
        (aiperf(was_cancelled=True), "did not run to its end"),
        (aiperf(averages={"request_count": 50}), "only 50 of 100 requests"),
        (aiperf(averages={"output_sequence_length": 3}), "3.0 tokens on average, not 16"),
        (aiperf(averages={"output_token_throughput": 0}), "no output tokens"),
        (aiperf(64, averages={"effective_concurrency": 9}), "9.0 requests ran at once on average, not 64"),
        (VLLM | {"completed": 90, "errors": ["", "timed out"]}, "10 of 100 requests failed (10.0%); 1 x timed out"),
        (SGLANG | {"completed": 0}, "no request has a result"),
    ],
)
def test_invalid_results(parse, project, result, problem):
    assert problem in parse(project.write("result.json", json.dumps(result)))[0]["problems"][0]


def test_the_error_limit_is_settable(parse, project):
    file = project.write("result.json", json.dumps(aiperf(averages={"error_request_count": 4})))
    assert parse(file, "--max-error-rate", 0.05)[0]["valid"]


def record(phase, **error):
    return json.dumps({"metadata": {"benchmark_phase": phase, "request_start_ns": 1}, **error}) + "\n"


def test_a_sweeps_folder_gives_each_point_once_and_one_without_a_summary_is_invalid(parse, project):
    for copy in ("c1", "c1/phases/warmup", "aggregate/c1"):
        project.write(f"sweep/{copy}/profile_export_aiperf.json", json.dumps(aiperf()))
    project.write("sweep/c1/profile_export.jsonl", record("profiling"))
    project.write("sweep/c2/profile_export.jsonl", record("warmup") + record("profiling", error={"code": 500}))
    assert [(run["valid"], run["metrics"]["error_rate"]) for run in parse(project.folder / "sweep")] == [
        (True, 0),
        (False, 1),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(aiperf())[:-20], "cut short"),
        (json.dumps(aiperf(request_latency=spread(1, "ticks"))), "'ticks'"),
        (json.dumps({"experiments": []}), "known format"),
    ],
)
def test_an_unknown_layout_is_refused_rather_than_read_as_zeros(project, text, message):
    assert message in project.refusal("parse", project.write("result.json", text))


def test_ingesting_a_sweep_twice_leaves_one_row_a_point(project, serving):
    serving.recipe(gpus=2, slo={"ttft_p50_ms": 100}, launch={"command": ["not-installed-here", "{{ image }}"]})
    lines = [VLLM, VLLM | {"max_concurrency": 64}, VLLM | {"output_throughput": 90, "api_key": "very-private"}]
    file = project.write("results.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    for _ in range(2):
        assert project.cli("ingest", "demo", file, "--image", "demo:2026-03-01").status == 3
    rows = project.rows()
    assert sorted((row["point"], row["metrics"]["output_tokens_per_s_per_gpu"]) for row in rows) == [
        ("isl32-osl16-c4", 40),
        ("isl32-osl16-c4", 45),
        ("isl32-osl16-c64", 40),
    ]
    assert {(row["trial"], row["date"], row["gpu_hours"]) for row in rows} == {(False, "2026-03-01", None)}
    assert Path(rows[0]["artifacts_url"], "workload/results.jsonl").exists()
    assert b"very-private" not in project.stored_bytes()


def test_ingest_does_not_guess_lengths_or_kinds(project, serving):
    serving.recipe(load={"isl": [32, 64]})
    file, log = project.write("result.json", json.dumps(VLLM)), project.write("log", "".join(logs.maxtext_lines()))
    assert "does not say its lengths" in project.refusal("ingest", "demo", file, "--image", "a")
    assert "holds no result of aiperf" in project.refusal("ingest", "demo", log, "--image", "a")
    assert project.cli("ingest", "demo", file, "--image", "a", "--set", "load.isl=64", "--json").json[0]["isl"] == 64


def test_an_ingested_training_log_joins_the_recipes_series(project):
    project.recipe()
    for image in "abcde":
        project.run("--publish", "--image", image)
    whole, short = (project.write(f"{n}.log", "".join(logs.maxtext_lines([2.0] * n))) for n in (20, 15))
    outcomes = [project.cli("ingest", "demo", log, "--image", "f", "--json") for log in (whole, short)]
    assert [(each.status, each.json[0]["status"], each.json[0]["verdict"]) for each in outcomes] == [
        (3, "ok", "suspect"),
        (1, "invalid", None),
    ]
