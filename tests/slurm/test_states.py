"""Slurm's states, and a controller that is away or has forgotten. Its programs are scripts here."""

import asyncio

import pytest

from benchwatch.clusters.slurm.chain import Submission, submit_on_hold
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.nodes import usable_nodes
from benchwatch.clusters.slurm.progress import Ending, Progress
from benchwatch.clusters.slurm.queue import Job, Look, Member, look_once
from benchwatch.launchers.slurm.assessment import standing_of
from benchwatch.model.errors import RunError, ServiceError

STARTED = Progress(started_at=100, nodes=("a",))
TIMED_OUT = "echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; exit 1"
FORGOTTEN = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"
SHOWN = "echo 'JobId=7 JobName=a JobState=RUNNING b UserId=u(1) JobState=TIMEOUT Reason=TimeLimit ExitCode=0:0 StartTime=100 EndTime=160 ReqNodeList=(null) NodeList=a'"  # noqa: E501
NO_ACCOUNTING = "echo 'Slurm accounting storage is disabled' >&2; exit 1"


@pytest.fixture
def stand_in(project, monkeypatch):
    def put_on_the_path(**programs):
        for name, script in programs.items():
            project.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
        monkeypatch.setenv("PATH", str(project.folder / "bin"), prepend=":")

    return put_on_the_path


def look(state, progress=STARTED, id_="7", reason=""):
    return Look(Member(id_, "/logs"), state and Job(id_, state, 100, 160, bool(progress.nodes), reason), progress)


@pytest.mark.parametrize(
    ("expected", "states"),
    [
        (("queued", False), "PENDING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT"),
        (("running", False), "RUNNING CONFIGURING COMPLETING SUSPENDED STOPPED RESIZING SIGNALING STAGE_OUT BRAND_NEW"),
        (("succeeded", False), "COMPLETED"),
        (("failed", False), "FAILED CANCELLED TIMEOUT OUT_OF_MEMORY DEADLINE REVOKED"),
        (("failed", True), "NODE_FAIL BOOT_FAIL PREEMPTED LAUNCH_FAILED"),
    ],
)
def test_every_state(expected, states):
    for state in states.split():
        status = standing_of([look(state, Progress() if expected[0] == "queued" else STARTED)]).status
        assert (status.state, bool(status.eviction)) == expected, state


@pytest.mark.parametrize(
    ("state", "reasons"),
    [
        ("failed", "QOSMaxGRESPerNode AssocMaxWallDurationPerJobLimit BadConstraints InvalidAccount QOSNotAllowed"),
        ("failed", "AccountNotAllowed MaxMemPerLimit PartitionTimeLimit QOSMinGRES QOSMinCpuNotSatisfied"),
        ("queued", "Resources Priority QOSMaxNodePerUserLimit MaxNodePerAccount AssocGrpGRES PartitionNodeLimit"),
    ],
)
def test_a_pending_job_fails_only_if_waiting_cannot_help(state, reasons):
    for reason in reasons.split():
        assert standing_of([look("PENDING", Progress(), reason=reason)]).status.state == state, reason


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("PENDING", "launch failed requeued held"),
        ("REQUEUE_HOLD", "launch failure limit exceeded requeued held"),
        ("REQUEUE_HOLD", "JobHoldMaxRequeue"),
        ("RESV_DEL_HOLD", "Reservation nightly was deleted"),
        ("RESV_DEL_HOLD", "Reservation nightly is invalid"),
    ],
)
def test_a_job_that_slurm_holds_for_good_fails_now(state, reason):
    for said in (reason, reason.replace(" ", "_")):  # By squeue, and by scontrol.
        assert standing_of([look(state, Progress(), reason=said)]).status.reason == f"job 7 can never start: {said}"


def test_a_jobs_own_note_counts_only_where_slurm_says_nothing_else():
    well, badly = (STARTED._replace(ending=Ending(150, status, "log.err", "so")) for status in (0, 1))
    looks = [
        look(None, well),
        look(None, badly),
        look("TIMEOUT", well),
        look("COMPLETING", well),
        look("COMPLETING", badly),
    ]
    assert [standing_of([each]).status.state for each in looks] == [
        "succeeded",
        "failed",
        "failed",
        "succeeded",
        "running",
    ]


def test_retries_and_the_run_s_own_second_try_do_not_multiply():
    status = standing_of([look("NODE_FAIL"), look("PREEMPTED", id_="8")], gpus=60).status
    assert (status.state, status.eviction, [each.gpu_hours for each in status.failed_tries]) == ("failed", None, [1])


def test_a_forgotten_job_is_over_only_once_its_retry_has_started():
    assert standing_of([look(None), look("PENDING", Progress(), "8")]).look.member.id == "7"
    assert standing_of([look(None), look("RUNNING", id_="8")]).look.member.id == "8"


@pytest.mark.parametrize(
    ("programs", "state", "reason"),
    [
        ({"squeue": TIMED_OUT, "scontrol": TIMED_OUT}, "running", "unknown: slurm_load_jobs error: Socket timed out"),
        ({}, "running", "unknown: Slurm does not list it"),
        ({"sacct": "true"}, "running", "unknown"),
        ({"scontrol": SHOWN}, "failed", "reached its time limit"),
        ({"squeue": TIMED_OUT, "sacct": "echo '7|CANCELLED by 1000|100|160|a'"}, "failed", "was cancelled"),
        ({"squeue": "echo '7|COMPLETED|100|160|a|None|/a|b'", "scontrol": SHOWN}, "succeeded", ""),
    ],
)
def test_it_falls_back_from_squeue_to_scontrol_to_sacct(project, stand_in, programs, state, reason):
    stand_in(**{"squeue": "true", "scontrol": FORGOTTEN, "sacct": NO_ACCOUNTING} | programs)
    folder = project.write("logs/state/started", "100 a\n").parents[1]
    status = standing_of(asyncio.run(look_once(Login(), [Member("7", str(folder))], 1))).status
    assert (status.state, reason in (status.reason or "")) == (state, True), status.reason


def test_nodes_that_save_power_are_usable_and_those_that_do_not_answer_are_not(stand_in):
    usable, others = (
        ["idle", "idle~", "alloc#", "idle%", "mix-", "alloc+", "plnd"],
        ["idle*", "mix$", "alloc@", "drain"],
    )
    lines = [*(f"{state} up {state}" for state in usable + others), "closed down idle"]
    stand_in(sinfo="; ".join(f"echo '{line}'" for line in lines))
    assert asyncio.run(usable_nodes(Login(), None)) == set(usable)


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ("MaxJobCount limit reached", ServiceError),
        ("Rate limit exceeded, please retry later", ServiceError),
        ("Slurm backup controller in standby mode", ServiceError),
        ("Communication connection failure", ServiceError),
        ("Message receive failure", ServiceError),
        ("Unexpected missing socket error", ServiceError),
        ("Requested nodes are busy", ServiceError),
        ("System submissions disabled", ServiceError),
        ("Invalid partition name specified", RunError),
        ("Requested node configuration is not available", RunError),
    ],
)
def test_a_busy_controller_is_worth_another_try_and_a_wrong_job_is_not(project, stand_in, said, error):
    stand_in(sbatch=f"echo 'sbatch: error: Batch job submission failed: {said}' >&2; exit 1")
    with pytest.raises(error, match=said):
        asyncio.run(submit_on_hold(Login(), Submission("", str(project.folder), str), []))


def test_the_script_s_options_outrank_variables_of_another_name(project, stand_in, monkeypatch):
    """Not every Slurm knows `--segment`."""
    names = {"SBATCH_SEGMENT_SIZE", "SBATCH_BURST_BUFFER", "SBATCH_HINT", "SLURM_HINT"}
    for name in (*names, "SBATCH_QOS"):
        monkeypatch.setenv(name, "2")
    stand_in(sbatch="env >environment; echo 7")
    script = "#SBATCH --segment=4\n#SBATCH --bb=capacity=1G\n#SBATCH --hint=nomultithread\n"
    asyncio.run(submit_on_hold(Login(), Submission(script, str(project.folder), str), []))
    passed_on = {line.partition("=")[0] for line in (project.folder / "environment").read_text().splitlines()}
    assert passed_on & {*names, "SBATCH_QOS"} == {"SBATCH_QOS"}


@pytest.mark.parametrize(("clusters", "kept"), [("gpu", "gpu"), ("gpu,cpu", ""), ("all", ""), ("ALL", "")])
def test_a_job_s_id_is_never_cancelled_on_several_clusters(monkeypatch, clusters, kept):
    monkeypatch.setenv("SLURM_CLUSTERS", clusters)
    assert asyncio.run(Login().run("asking", 'printf %s "${SLURM_CLUSTERS-}"')) == kept
