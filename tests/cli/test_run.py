"""`benchwatch run` with real local processes."""

import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from benchwatch.artifacts import open_store
from benchwatch.campaigns import inline_runner
from benchwatch.launchers.command import CommandLauncher
from tests.support.project import eventually

FOREVER = "echo hanging; touch started; sleep 600"


def test_a_run_gives_a_full_row(project):
    project.site(clusters={"local": {"kind": "local", "gpu": "H100"}})
    training = {"steps": 20, "global_batch_size": 4, "sequence_length": 1000, "optimizer": "adamw"}
    project.recipe(gpus=2, precision="BF16", training=training, env={"AFTER": "sleep 0.2"})
    status, row = project.run("--comment", "{{ why }} [bold]", "--date", "2026-03-01")
    assert status == 0
    expected = {
        "recipe": "demo",
        "image": "demo:1",
        "point": "train",
        "date": "2026-03-01",
        "trial": True,
        "status": "ok",
        "reason": None,
        "verdict": "no_baseline",
        "model": "m",
        "hardware": "h100",
        "framework": "maxtext",
        "precision": "bf16",
        "nodes": 1,
        "gpus": 2,
        "optimizer": "adamw",
        "node_names": [socket.gethostname()],
        "peak_tflops": 989,
        "flops_source": "log",
        "window_first": 10,
        "window_last": 19,
        "released": True,
        "comment": "{{ why }} [bold]",
    }
    assert {key: row[key] for key in expected} == expected
    figures = [row["metrics"][name] for name in ("step_time_s", "tokens_per_s", "tokens_per_s_per_gpu", "mfu")]
    assert figures == pytest.approx([0.5, 8000, 4000, 0.5])
    assert row["gpu_hours"] >= 2 * 0.2 / 3600
    assert row["started_at"] < row["ended_at"]
    assert json.loads(row["recipe_json"])["training"] == training
    assert "completed step: 19" in Path(row["artifacts_url"], "logs/output.log").read_text()
    assert project.rows() == [row]


def test_published_images_make_a_series_and_a_regression_is_exit_3(project):
    project.recipe()
    history = [word for image in "edcba" for word in ("--image", image)]
    assert project.cli("run", "demo", *history).status == 0
    assert project.run("--image", "f~0.9")[1]["verdict"] == "no_baseline"  # Those were trials.
    published = project.cli("run", "demo", "--publish", *history, "--image", "f~0.9", "--json")
    assert (published.status, [row["image"] for row in published.json]) == (3, [*"edcba", "f~0.9"])
    assert "+80.0%" in published.err
    assert [project.run("--image", image)[0] for image in ("g", "g~0.9")] == [0, 3]
    assert project.cli("run", "demo", "--image", "h~0.9", "--image", "i~nan").status == 1
    assert "REGRESSED" in project.cli("results", "--recipe", "demo").out
    assert project.cli("results", "--recipe", "other", "--json").json == []


def test_an_image_listed_twice_runs_twice(project):
    project.recipe()
    assert (
        len({row["run_id"] for row in project.cli("run", "demo", "--image", "a", "--image", "a", "--json").json}) == 2
    )


@pytest.mark.parametrize(
    ("env", "status", "reason"),
    [
        ({"AFTER": "echo CUDA error; exit 3"}, "failed", "exited with status 3"),
        ({"AFTER": "echo CUDA error; kill -9 $$"}, "failed", "memory runs out"),
        (
            {"STEPS": 15, "AFTER": "echo CUDA error"},
            "invalid",
            "exited 0, but the run ended at step 14, before step 19",
        ),
        ({"STEPS": 0, "AFTER": "echo CUDA error"}, "invalid", "no training steps were logged"),
        ({"LOSS": "nan", "AFTER": "echo CUDA error"}, "invalid", "the loss is nan"),
    ],
)
def test_a_bad_run_has_a_reason_its_last_lines_and_no_numbers(project, env, status, reason):
    project.recipe(env=env)
    exit_status, row = project.run()
    assert (exit_status, row["status"], row["verdict"]) == (1, status, None)
    assert reason in row["reason"]
    assert row["reason"].endswith("CUDA error")
    assert set(row["metrics"].values()) == {None}


def test_a_workload_has_five_seconds_to_end_after_sigterm(project):
    project.recipe(env={"AFTER": "trap '' TERM; touch deaf; sleep 600"})
    with project.start("run", "demo") as process:
        eventually((project.folder / "recipes/deaf").exists)
        assert project.processes()  # Many tests assert that this finds nothing.
        [job] = project.folder.glob("var/**/job.json")
        grace_s, asked = json.loads(job.read_text())["grace_s"], time.monotonic()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (grace_s, time.monotonic() - asked >= 5, project.processes()) == (5, True, [])


def test_a_timeout_ends_even_what_ignores_sigterm_or_left_the_group(project, short_waits):
    detached = f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(600)' &"
    project.recipe(env={"BEFORE": f"{detached} trap '' TERM; {FOREVER}"})
    status, row = project.run("--timeout", "1s")
    assert (status, row["status"]) == (1, "failed")
    assert "timeout of 1s" in row["reason"]
    assert "hanging" in row["reason"]
    assert project.processes() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_releases_the_run_and_leaves_its_rows(project, number):
    project.recipe(env={"BEFORE": FOREVER})
    with project.start("run", "demo", "--image", "a", "--image", "b", "--json") as process:
        eventually((project.folder / "recipes/started").exists)
        with ThreadPoolExecutor() as pool:
            ending = pool.submit(process.communicate)
            while not wait([ending], timeout=0.005).done:  # An impatient person, at every stage of the clean-up.
                process.send_signal(number)
        out, err = ending.result()
    assert project.processes() == []
    assert "Traceback" not in err
    rows = json.loads(out)
    assert [(row["status"], number.name in row["reason"]) for row in rows] == [("failed", True), ("not_run", True)]
    assert (project.rows(), rows[0]["released"]) == (rows, True)
    assert "hanging" in Path(rows[0]["artifacts_url"], "logs/output.log").read_text()


@pytest.fixture
def signal_handlers():
    """An interrupted command ignores signals for the rest of its process, which here is pytest's."""
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("moment", ["before the launch", "as the launch ends"])
def test_one_signal_is_enough_whenever_it_comes(project, monkeypatch, signal_handlers, moment):
    start, heartbeat = CommandLauncher.start, inline_runner.heartbeat

    def signalled_first(run):
        signal.raise_signal(signal.SIGTERM)
        return heartbeat(run)

    async def signalled_last(launcher, attempt):
        workloads = await start(launcher, attempt)
        signal.raise_signal(signal.SIGTERM)
        return workloads

    if moment == "before the launch":
        monkeypatch.setattr(inline_runner, "heartbeat", signalled_first)
    else:
        monkeypatch.setattr(CommandLauncher, "start", signalled_last)
    project.recipe(env={"BEFORE": FOREVER}, timeout=10)
    _, row = project.run()
    assert "interrupted by SIGTERM" in row["reason"]
    assert (project.rows(), project.processes()) == ([row], [])


def test_the_deadline_holds_after_benchwatch_is_killed(project):
    project.recipe(env={"BEFORE": FOREVER}, timeout=3)
    with project.start("run", "demo") as process:
        eventually((project.folder / "recipes/started").exists)
        process.kill()
    eventually(lambda: not project.processes(), within_s=60)
    [state] = project.folder.glob("var/work/jobs/*/state.json")
    assert json.loads(state.read_text())["interrupted"] == "deadline"


def test_local_runs_go_one_at_a_time_and_queueing_has_its_own_limit(project):
    project.recipe("long", env={"BEFORE": FOREVER})
    project.recipe(queue_timeout=1)
    with project.start("run", "long") as process:
        eventually((project.folder / "recipes/started").exists)
        _, row = project.run()
        process.terminate()
        process.communicate()
    assert "did not start within its queue_timeout of 1s" in row["reason"]
    assert (row["started_at"], row["gpu_hours"]) == (None, None)


def test_metrics_come_from_written_files_and_a_profile_is_linked(project):
    lines = "".join(json.dumps({"perf/step_time_seconds": 0.25}) + "\n" for _ in range(20))
    project.write("recipes/metrics.txt", lines)
    project.recipe(env={"AFTER": 'cp metrics.txt "$ARTIFACT_DIR"; echo x > "$ARTIFACT_DIR/host.xplane.pb"'})
    _, row = project.run("--artifacts", project.folder / "other")
    assert (row["metrics"]["step_time_s"], row["format"]) == (0.25, "maxtext-metrics")
    assert row["profile_url"] == f"{row['artifacts_url']}/workload/host.xplane.pb"
    assert row["artifacts_url"].startswith(str(project.folder / "other"))


def test_a_missing_profile_is_only_a_warning(project):
    project.recipe(env={"BEFORE": "echo Config param profiler: xplane"})
    status, row = project.run()
    assert (status, row["profile_url"]) == (0, None)
    assert "no .xplane.pb profile" in row["warnings"][0]


def test_a_local_run_with_both_stores_in_the_cloud(project, bucket, dataset):
    project.site(artifacts=bucket, results=dataset)
    project.recipe(env={"AFTER": 'echo kept > "$ARTIFACT_DIR/file"'})
    status, row = project.run("--publish")
    assert (status, project.rows()) == (0, [row])
    assert open_store(row["artifacts_url"]).read("workload/file") == b"kept\n"
    assert list(project.folder.glob("var/work/*/*")) == []


def test_no_secret_reaches_a_row_a_log_or_an_artifact(project, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "from-the-shell")
    monkeypatch.setenv("AIRFLOW_CONN_DB", "from-airflow")
    leak = 'echo "$HF_TOKEN $WANDB_API_KEY $AIRFLOW_CONN_DB"; env > "$ARTIFACT_DIR/environ.txt"; exit 1'
    project.recipe(env={"HF_TOKEN": "from-the-recipe", "AFTER": leak})
    outcomes = [project.cli(*words) for words in (["run", "demo"], ["plan", "demo"], ["plan", "demo", "--json"])]
    everything = project.stored_bytes().decode(errors="replace") + "".join(each.out + each.err for each in outcomes)
    assert "*** ***" in everything
    assert [secret for secret in ("from-the-recipe", "from-the-shell", "from-airflow") if secret in everything] == []


@pytest.mark.parametrize("store", ["results", "artifacts"])
def test_an_unusable_store_is_found_before_the_launch(project, store):
    project.site(**{store: "site.yaml/below-a-file"})
    project.recipe(env={"BEFORE": "touch started"})
    assert "below-a-file" in project.refusal("run", "demo")
    assert not (project.folder / "recipes/started").exists()


def test_a_row_that_cannot_be_stored_is_printed_and_kept(project):
    project.recipe(env={"AFTER": "rm ../var/results.db; mkdir ../var/results.db"})
    outcome = project.cli("run", "demo", "--json")
    [row] = outcome.json
    assert (outcome.status, row["status"], "rows are kept" in outcome.err) == (1, "ok", True)
    assert json.loads(Path(row["artifacts_url"], "notes/rows.json").read_text())["rows"][0]["metrics"] == row["metrics"]


def test_the_command_line_never_loads_airflow_or_a_cloud_client(project):
    project.recipe()
    script = (
        "import sys\nfrom benchwatch.cli.app import app\n"
        "app(['check'], standalone_mode=False); app(['run', 'demo'], standalone_mode=False)\n"
        "print({name.split('.')[0] for name in sys.modules} & {'airflow', 'aiohttp', 'kubernetes_asyncio', 'grpc'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
