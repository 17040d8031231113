"""The profile's rounds over rows that a formula gives, and then on the cluster against a server with that formula."""

import json
import math
from pathlib import Path

import pytest
import yaml
from hypothesis import given, strategies

from benchwatch.campaigns.profile import Profile, ProfileChoice
from benchwatch.cli.run_specs import request_for, site_for
from benchwatch.clusters.access import access_outside_airflow
from benchwatch.model.run_state import DIED_UNDER_LOAD
from benchwatch.recipes.dynamo.editing import workers_of
from benchwatch.results import open_results
from benchwatch.runs.rows import unmeasured_rows
from benchwatch.sizing.search import Reading, Search
from tests.lab.layout_server import speed
from tests.support import dynamo
from tests.support.lab import named_by
from tests.support.project import ROOT, eventually
from tests.support.serving import WORD_TOKENIZER

ASKING_AIPERF = ["python3", "-S", "-c", (ROOT / "tests/support/asking_aiperf.py").read_text()]
# By the formula, tp2 has the most prompts a GPU within 200 ms. Within 30 ms a token, tp4 takes 44 requests, and tp2 15.
TARGETS = {"isl": 100, "osl": 20, "ttft_ms": 200, "tpot_ms": 30, "max_gpus": 4, "tokenizer": WORD_TOKENIZER}


def chosen(advice):
    return [(each["role"], each["gpus"]) for each in advice["roles"]]


def workers_in(manifest):
    return {
        part.role: (part.gpus_per_pod, part.replicas) for part in workers_of(yaml.safe_load(Path(manifest).read_text()))
    }


@given(strategies.integers(0, 3000), strategies.sampled_from([0.5, 1, 3, 8, None]), strategies.integers(1, 2000))
def test_the_search_ends_within_a_tenth_of_the_highest_load_in_few_rounds(highest, bend, ceiling):
    readings, rounds = {}, 0
    while levels := (search := Search(readings, ceiling, min(32, ceiling))).next():
        rounds += 1
        for level in levels:
            latency_ratio = 0.2 + 0.8 * (level / (highest + 0.5)) ** (bend or 1)
            readings[level] = Reading(None) if latency_ratio > 1 and not bend else Reading(latency_ratio, level)
    assert min(highest, ceiling) / 1.1 <= (search.best or 0) <= min(highest, ceiling)
    assert rounds <= (4 if bend == 1 else 10)


@pytest.fixture
def simulate(project, model):
    """Each run takes 0.1 h. `fault` gives a row's changes."""
    project.site(clusters={"gpus": {"kind": "kubernetes", "context": "never-used", "gpu": "h100"}})

    def profile(fault=lambda row: None, **stated):
        choice = ProfileChoice(**{"model": str(model()), **TARGETS, **stated})
        campaign, runs = Profile(site_for(None), choice, access_outside_airflow), []
        while isinstance(step := campaign.next(request_for(campaign="profile"), len(runs)), list):
            runs += step
            for rows in (unmeasured_rows(run, "ok", None) for run in step):
                rows = [row.with_(metrics=measured(row), gpu_hours=0.1 * row.gpus / len(rows)) for row in rows]
                open_results(site_for(None).results).write([row.with_(**fault(row) or {}) for row in rows])
        return step.model_dump(), runs

    def measured(row):
        own = speed(row.gpus, row.concurrency, row.cached_prompts, row.osl)
        return {"requests_per_s": own["rate"], "ttft_p99_ms": own["ttft"], "tpot_p99_ms": own["tpot"]}

    return profile


def test_it_recommends_layouts_replicas_and_a_cost_from_few_points(simulate):
    advice, runs = simulate(request_rate=100, gpu_hour_price=3)
    prefill, decode = advice["roles"]
    assert (chosen(advice), prefill["concurrency"], 40 <= decode["concurrency"] <= 44) == (
        [("prefill", 2), ("decode", 4)],
        1,
        True,
    )
    assert prefill["replicas"] == math.ceil(100 / 0.8 / speed(2, 1, False, 2)["rate"]) == 19
    assert workers_in(advice["manifest"]) == {"prefill": (2, 19), "decode": (4, 2)}
    assert advice["cost_per_million_tokens"] == pytest.approx(46 * 3 / (100 * 20 * 3600) * 1e6)
    assert (len(runs) <= 6, sum(len(run.recipe.load.points) for run in runs) <= 20) == (True, True)


def test_it_resumes_and_other_targets_use_what_was_measured(simulate):
    first, _ = simulate()
    again, runs = simulate()
    assert (again["roles"], runs, again["gpu_hours"]) == (first["roles"], [], 0)
    assert chosen(simulate(ttft_ms=100)[0])[0] == ("prefill", 4)
    assert [len(simulate(**change)[1]) > 2 for change in ({"fresh": True}, {"image": "other:1.0.0"})] == [True, True]


def test_only_a_lack_of_memory_is_held_against_a_layout_later(simulate):
    reasons = {1: "it keeps crashing:\n  CUDA out of memory", 4: "it cannot pull its image"}
    advice, _ = simulate(lambda row: row.gpus in reasons and {"status": "failed", "reason": reasons[row.gpus]})
    assert chosen(advice) == [("prefill", 2), ("decode", 2)]
    assert advice["candidates"][0]["note"] == "failed: it keeps crashing: CUDA out of memory"
    advice, runs = simulate()
    assert ({run.recipe.gpus for run in runs}, chosen(advice)[1]) == ({4}, ("decode", 4))


def test_a_load_that_kills_the_server_is_too_high(simulate):
    died = {"status": "failed", "reason": f"{DIED_UNDER_LOAD}: pod w exited"}
    advice, _ = simulate(lambda row: row.concurrency > 10 and died, min_gpus=4)
    assert (advice["roles"][1]["concurrency"], DIED_UNDER_LOAD in advice["roles"][1]["note"]) == (10, True)


def test_missed_targets_are_told_from_a_profile_that_measured_nothing(simulate):
    failed, _ = simulate(lambda row: {"status": "failed", "reason": "no such secret"})
    assert (failed["outcome"], "no such secret" in failed["sentence"]) == ("failed", True)
    missed, runs = simulate(ttft_ms=60)
    assert (missed["outcome"], missed["roles"], missed["manifest"], len(runs)) == ("missed", [], None, 3)
    assert "no layout meets ttft_p99_ms 60" in missed["sentence"]
    assert "tp4 at concurrency 1: ttft_p99_ms is 80" in missed["sentence"]


def test_it_launches_only_what_its_budget_covers_at_worst(simulate):
    advice, runs = simulate(gpu_hours=2.5)
    assert (advice["outcome"], {run.recipe.gpus for run in runs}, "budget ended" in advice["sentence"]) == (
        "budget",
        {1, 2},
        True,
    )


def test_an_aggregated_graph_is_measured_whole(simulate, project):
    graph = dynamo.alpha(image="runtime:1.0.0")
    del graph["spec"]["services"]["VllmPrefillWorker"]
    advice, runs = simulate(config=str(project.write("agg.yaml", graph)), ttft_ms=400, request_rate=10)
    assert {(point.osl, point.cached_prompts) for run in runs for point in run.recipe.load.points} == {(20, None)}
    assert [set(run.objects[0]["spec"]["services"]) for run in runs[:1]] == [{"Frontend", "VllmDecodeWorker"}]
    [worker] = advice["roles"]
    assert workers_in(advice["manifest"]) == {"decode": (worker["gpus"], worker["replicas"])}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--cluster=local"], "Kubernetes clusters"),
        (["--gpu-hours=0.5"], "a run of tp1 can take 1."),
        (["--utilization=80"], "utilization"),
        (["--percentile=95"], "percentile"),
    ],
)
def test_bad_input_launches_nothing(project, model, flags, said):
    project.site(
        clusters={"local": {"kind": "local"}, "gpus": {"kind": "kubernetes", "context": "none", "gpu": "h100"}}
    )
    assert said in project.refusal("profile", model(), "--ttft-ms=1", "--tpot-ms=1", "--cluster=gpus", *flags)


@pytest.mark.parametrize("generator", ["stand-in", pytest.param("aiperf", marks=pytest.mark.exhaustive)])
def test_on_the_cluster_it_survives_a_crash_and_picks_the_right_layouts(
    project, model, serving, serving_lab, generator
):
    real = {"image": named_by("AIPERF_IMAGE")} if generator == "aiperf" else {}
    serving.aiperf("lab", **real or {"image": named_by("PYTHON_IMAGE"), "command": ASKING_AIPERF})
    project.cluster("lab", gpu_budget=4)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in TARGETS.items()]
    flags = [
        "profile",
        model(),
        *flags,
        "--cluster=lab",
        "--percentile=50",
        "--served-model-name=m",
        "--request-rate=12",
    ]
    with dynamo.operating(serving_lab, runs_the_worker=True) as operator:
        found = project.cli(*flags, "--out", project.folder / "best.yaml", "--json")
        launched = len(operator.seen)
        missed = project.cli(*flags, "--ttft-ms=60")
    assert (found.status, chosen(found.json)) == (0, [("prefill", 2), ("decode", 4)]), found.out
    assert "CUDA out of memory" in found.json["candidates"][0]["note"]
    assert workers_in(project.folder / "best.yaml") == {"prefill": (2, 3), "decode": (4, 1)}
    serving_lab.kubectl("create", "--dry-run=server", "-f-", stdin=(project.folder / "best.yaml").read_text())
    assert (missed.status, "no layout meets" in missed.out, len(operator.seen)) == (3, True, launched)
    assert eventually(lambda: serving_lab.leftovers() + serving_lab.get(dynamo.GRAPHS) == [])


def test_the_dag_passes_its_form_from_round_to_round_and_fails_if_nothing_meets_the_targets(airflow, simulate, model):
    advice, _ = simulate()
    form = {"model": str(model()), **TARGETS}
    conf = json.loads(ProfileChoice(**form).model_dump_json())
    found, missed = (
        airflow.run("benchwatch_profile", **conf),
        airflow.run("benchwatch_profile", 2, **form | {"ttft_ms": 60}),
    )
    assert (found.state, found.xcom("plan", "outcome")["roles"]) == ("success", advice["roles"])
    assert (missed.state, "no layout meets" in missed.errors["judge"]) == ("failed", True)


@pytest.mark.exhaustive
def test_the_dag_profiles_on_the_cluster(airflow, project, model, serving, serving_lab):
    serving.aiperf("lab", image=named_by("PYTHON_IMAGE"), command=ASKING_AIPERF)
    conf, rounds = {"model": str(model()), **TARGETS, "cluster": "lab", "served_model_name": "m"}, []
    with dynamo.operating(serving_lab, runs_the_worker=True):
        while conf:
            rounds.append(airflow.run("benchwatch_profile", len(rounds) + 1, **conf))
            conf = rounds[-1].xcom("plan", "next_round").get("conf")
    assert {each.state for each in rounds} == {"success"}
    assert chosen(rounds[-1].xcom("plan", "outcome")) == [("prefill", 2), ("decode", 4)]
