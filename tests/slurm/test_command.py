"""`benchwatch slurm` on the real Slurm."""

import json
import re
import signal
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.lab import named_by
from tests.support.project import column, eventually
from tests.support.serving import WORD_TOKENIZER
from tests.support.slurm import ENGINES, FLAGS

AGGREGATED = ["--agg-nodes", "2", "--agg-workers", "2"]
VLLM = "type=vllm; isl=1000; osl=100; concurrencies=1x2; req-rate=0.5"


@pytest.fixture
def here(project, slurm, monkeypatch):
    """The flags for this folder and no containers. The job inherits the stand-ins from the environment."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PYTHONPATH", ENGINES, prepend=":")
    monkeypatch.delenv("BENCHWATCH_SITE")
    return ["slurm", *FLAGS, "--no-container"]


def test_manual_holds_the_nodes_and_says_how_to_reach_them(project, slurm, here):
    name = """it's a "job" \\ #1 $(touch made)"""
    outcome = project.cli(*here, *AGGREGATED, "--job-name", name, "--retries", "1", "--disable-config-dump")
    first, retry = slurm.jobs()
    [folder] = project.folder.glob(f"logs/{first}_2A_*")
    assert re.fullmatch(r"\d+_2A_\d{8}_\d{6}", folder.name)
    assert all(each in outcome.out for each in (f"Logs: {folder}", "tail -F", f"scancel {retry} {first}"))
    log = folder / "log.out"
    address = eventually(lambda: log.exists() and re.search(r":8000 \((.*)\)", log.read_text()))[1]

    def workers():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(f"http://{address}:8000/health") as answer:
            return len(json.load(answer)["instances"]) == 2

    eventually(workers)
    assert slurm.control("squeue", "-ho%j %a %l", "-j", first) == f"{name} perf 4:00:00\n"
    assert (list(folder.glob("*_config.json")), list(project.folder.rglob("made"))) == ([], [])
    assert f'#SBATCH --output="{folder.parent}/%j_2A_' in (folder / "sbatch_script.sh").read_text()
    slurm.control("scancel", first)  # With nobody waiting, the retry must find this out by itself.
    eventually(lambda: not slurm.jobs("pending,running,completing"))
    assert (slurm.endings(), list(project.folder.glob(f"logs/{retry}_*/*_agg_*"))) == (["CANCELLED"] * 2, [])


def test_a_teams_own_scripts_run_unchanged_over_ssh_with_binaries_from_the_config_folder(project, slurm):
    script = """#!/bin/bash
        [ "$USE_INIT_LOCATIONS $RUN_IN_CI" = "True True" ] && [ -x /configs/etcd ] && touch /outputs/$1 || exit 1
        python3 -m dynamo.sglang --model-path /model/ --disaggregation-mode $1 --nnodes $TOTAL_NODES \\
          --node-rank $RANK --dist-init-addr $HOST_IP_MACHINE:$PORT --dump-config-to $DUMP_CONFIG_PATH\n"""
    scripts = project.write("our scripts/h100/disagg/fast.sh", script.replace("\n", "\r\n")).parents[2]
    project.write("our scripts/vllm/benchmark_serving.py", Path(ENGINES, "sglang/bench_serving.py").read_text())
    project.write("site-packages/pip.py", "import sys; print('pip', *sys.argv[1:])")
    configs = f"{slurm.workdir}/configs"
    slurm.ssh("mkdir", "-p", configs)
    slurm.ssh("cp", "/usr/bin/etcd", "/usr/sbin/nats-server", configs)
    slurm.ssh("touch", f"{configs}/ai_dynamo-1.whl")
    exported = f"export=ALL,PYTHONPATH={ENGINES}:{project.folder.parent / 'packages'}"
    (project.folder / "site-packages").rename(project.folder.parent / "packages")
    outcome = project.cli(
        *("slurm", *FLAGS, "--cluster=slurm", f"--config-dir={configs}", f"--scripts-dir={scripts}"),
        *("--prefill-nodes=1", "--prefill-workers=1", "--decode-nodes=2", "--decode-workers=1", "--run-in-ci"),
        *("--script-variant=fast", "--use-init-location", f"--extra-slurm-args={exported}"),
        *(f"--profiler={VLLM}", "--wait", "--json"),
    )
    assert (outcome.status, slurm.endings()) == (0, ["COMPLETED"]), outcome.err
    results, [job] = outcome.json["results"], outcome.json["jobs"]
    assert column(results, "concurrency", "request_rate", "requests") == [(1, 0.5, 5), (2, 0.5, 10)]
    name = "vllm_isl_1000_osl_100/isl_1000_osl_100_concurrency_2_req_rate_0.5_ctx_4_gen_8_gpus_12.json"
    assert ("_1P_1D_" in job["log_folder"], results[1]["source"]) == (True, f"{job['log_folder']}/{name}")
    arguments = set(json.loads(slurm.ssh("cat", results[1]["source"]))["arguments"])
    assert {"--backend=dynamo", "--random-range-ratio=0.8", "--tokenizer=/model", "--request-rate=0.5"} <= arguments
    assert slurm.ssh("cat", f"{job['log_folder']}/node1_frontend_0.out").startswith(
        "pip install /configs/ai_dynamo-1.whl"
    )
    assert slurm.ssh("ls", f"{slurm.workdir}/outputs").split() == ["decode", "prefill"]


def test_gap_is_real_aiperf_and_a_retry_keeps_the_users_dependency(project, slurm, here, monkeypatch):
    monkeypatch.setenv("PATH", str(project.folder.parent / "bin"), prepend=":")
    (project.folder.parent / "bin").mkdir()
    (project.folder.parent / "bin/aiperf").symlink_to(named_by("AIPERF"))
    monkeypatch.setenv("BEFORE", f"! rm '{project.write('once', '')}'")
    gate = slurm.control("sbatch", "--parsable", "--hold", "--output=/dev/null", "--chdir=/", "--wrap=true").strip()
    flags = [f"--model-dir={WORD_TOKENIZER}", "--profiler= type = gap;isl=8 ;osl=4;concurrencies=2;", "--retries=2"]
    with project.start(
        *here, *AGGREGATED, *flags, "--extra-slurm-args", f"dependency=afterok:{gate}", "--wait"
    ) as process:
        eventually(lambda: "To cancel" in process.stdout.readline())
        first, second, third = slurm.jobs()
        awaited = re.findall(r"(\w+):(\d+)", slurm.control("squeue", "-ho%E", "-j", third))
        slurm.control("scontrol", "release", gate)
        printed, said = process.communicate()
    assert awaited == [("afterok", gate), ("afternotok", first), ("afternotok", second)]
    assert (process.returncode, slurm.endings()) == (0, ["FAILED", "COMPLETED", "CANCELLED"]), said
    assert (f"Tried again after job {first} failed" in said, "_aiperf.json (aiperf): valid" in printed) == (True, True)
    assert len(list(project.folder.glob(f"logs/{second}_*/gap_isl_8_osl_4/*_aiperf.json"))) == 1


def test_a_load_generator_that_is_missing_ends_the_job_before_the_model_has_loaded(project, slurm, here, monkeypatch):
    monkeypatch.setenv("BEFORE", "sleep 600")
    outcome = project.cli(*here, *AGGREGATED, "--profiler", VLLM, "--wait")
    assert (outcome.status, "`vllm` is not installed" in outcome.err, slurm.endings()) == (1, True, ["FAILED"])


@pytest.mark.parametrize("ending", ["TIMEOUT", "CANCELLED"])
def test_a_wait_ends_with_slurms_time_limit_or_a_signal(project, slurm, here, ending):
    with project.start(*here, *AGGREGATED, "--wait", f"--retries={int(ending == 'CANCELLED')}") as process:
        eventually(lambda: "Its endpoint will be http://node" in process.stderr.readline())
        if ending == "TIMEOUT":
            slurm.control("scontrol", "update", f"JobId={slurm.running()}", "EndTime=now+1")
        else:
            process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert (process.returncode, set(slurm.endings())) == (1, {ending})
    assert ("reached its time limit" if ending == "TIMEOUT" else "has cancelled its jobs") in said


@pytest.mark.parametrize(("flag", "cause"), [("--partition=typo", "typo"), ("--extra-slurm-args=no-such", "no-such")])
def test_what_slurm_refuses_is_bad_input(project, slurm, here, flag, cause):
    assert (cause in project.refusal(*here, *AGGREGATED, flag), slurm.jobs()) == (True, {})
