"""JobSets, Kueue and evictions. The API server and the Job controller are real; the other controllers are not."""

import json

import pytest

from tests.support.controllers import Kueue, jobset_controller
from tests.support.project import eventually
from tests.support.public_charts import write_public_charts
from tests.support.serving import statuses

# It logs slow steps, and goes on only in the pod that the test tells to: then from step 0 again, as a restart does.
HELD = "STEP_S=9 STEPS=12 BEFORE= sh $0; until [ -e /dev/shm/go ]; do sleep 0.2; done"


def public_recipe(project, chart, before, **keys):
    write_public_charts(project)
    helm = {"source": {"git": "../upstream"}, "chart": f"src/helm-charts/{chart}", "values": "training/plain.yaml"}
    helm |= {
        "launcher": "src/launchers/nemo-10-launcher.sh",
        "set": {"workload.envs": [{"name": "BEFORE", "value": before}]},
    }
    project.helm_recipe(launch={"helm": helm}, **keys)


def let_go(lab, but=None):
    def new():
        return [pod for pod in lab.running_pods() if not but or pod["metadata"]["uid"] != but["metadata"]["uid"]]

    lab.kubectl("exec", eventually(new)[0]["metadata"]["name"], "--", "touch", "/dev/shm/go")


def until_it_says(process, words):
    said = []
    for line in process.stderr:
        said.append(line)
        if words in line:
            return
    raise AssertionError(f"it never said '{words}': {said}")


def test_a_jobset_that_fails_keeps_its_log_and_is_not_tried_again(project, lab):
    crash = "[ $JOB_COMPLETION_INDEX = 1 ] && sleep 2 && echo bad GPU && exit 9; sleep 600"
    public_recipe(project, "jobset", crash, gpus=24)
    with jobset_controller(lab):
        outcome = project.cli("run", "demo", "--json")
    [row] = outcome.json
    assert (row["nodes"], row["reason"].endswith("bad GPU"), row["evicted"]) == (3, True, False), row["reason"]
    assert (outcome.err.count("Launched"), lab.leftovers() + lab.get("jobsets")) == (1, [])


@pytest.mark.parametrize("chart", ["job", "jobset"])
def test_kueues_states_are_told_apart_and_a_restart_is_measured_by_itself(project, lab, chart):
    project.cluster("lab", queue="a3")
    public_recipe(project, chart, HELD)
    kueue = Kueue(lab, f"{chart}s")
    with jobset_controller(lab), project.start("run", "demo", "--json") as process:
        kueue.says(QuotaReserved="!WaitingForQuota")
        until_it_says(process, "it waits in the queue 'a3' (WaitingForQuota")
        kueue.says(QuotaReserved=True)
        until_it_says(process, "is getting nodes")
        kueue.admits()
        until_it_says(process, "running, admitted by its queue")
        [first] = lab.running_pods()
        eventually(lambda: "step: 11" in lab.kubectl("logs", first["metadata"]["name"]))
        kueue.says(suspend=True, QuotaReserved=True, Admitted=True, Evicted="Preempted")
        until_it_says(process, "queued: the queue 'a3' evicted it (Preempted")
        kueue.says(QuotaReserved="!Pending", Evicted="Preempted", Requeued=True)
        until_it_says(process, "has requeued it")
        eventually(lambda: not lab.get("pods"))
        kueue.admits()
        let_go(lab, but=first)
        [row] = json.loads(process.communicate()[0])
    assert (row["status"], row["metrics"]["step_time_max_s"], row["evictions"]) == ("ok", 0.5, 1), row["reason"]
    assert "it was started again after the queue 'a3' evicted it (Preempted: so)" in row["warnings"]
    assert (row["started_at"] > first["status"]["startTime"], lab.leftovers()) == (True, [])


def test_a_queue_that_can_never_admit_it_fails_the_run_now(project, lab):
    project.helm_recipe(values={"queue": "typo"}, queue_timeout="1h")
    kueue = Kueue(lab)
    with project.start("run", "demo", "--json") as process:
        kueue.says(QuotaReserved="!Misconfigured")
        [row] = json.loads(process.communicate()[0])
    assert ("'typo' cannot admit it (Misconfigured" in row["reason"], row["evicted"], lab.leftovers()) == (
        True,
        False,
        [],
    )


def test_a_run_that_its_queue_will_not_requeue_is_launched_once_more(project, lab):
    project.helm_recipe(values={"queue": "a3"})
    kueue = Kueue(lab)
    with project.start("run", "demo", "--json") as process:
        kueue.says(Evicted="Deactivated")
        until_it_says(process, "once more")
        until_it_says(process, "Launched")
        kueue.admits()
        [row] = json.loads(process.communicate()[0])
    assert (process.returncode, row["evictions"], len(project.rows())) == (0, 1, 1)


@pytest.mark.parametrize(("evictions", "status"), [(1, "ok"), (2, "failed")])
def test_a_drained_pod_gets_one_more_try_whose_row_has_the_cost_of_both(project, lab, evictions, status):
    project.helm_recipe(env={"BEFORE": HELD}, values={"workload.gpus": 2})
    with project.start("run", "demo", "--json") as process:
        until_it_says(process, "is running")
        [first] = lab.running_pods()
        lab.evict(first)
        until_it_says(process, "once more")
        [lost] = project.rows()
        until_it_says(process, "is running")
        lab.evict(lab.running_pods()[0]) if evictions == 2 else let_go(lab, but=first)
        [row] = json.loads(process.communicate()[0])
    assert (lost["status"], lost["evicted"], "was evicted" in lost["reason"]) == ("failed", True, True)
    assert (row["status"], row["evicted"], row["evictions"]) == (status, evictions == 2, 1)
    assert row["gpu_hours"] >= lost["gpu_hours"] > 0
    assert (len(project.rows()), lab.leftovers()) == (1, [])


def test_a_server_that_is_evicted_under_load_is_swept_again(project, serving, serving_lab):
    serving.deployed(load={"env": {"AT_2": "until [ -e /dev/shm/go ]; do sleep 0.2; done"}})
    with project.start("run", "demo", "--json") as process:
        until_it_says(process, "c1 is done")
        serving_lab.evict(next(pod for pod in serving_lab.get("pods") if "app" in pod["metadata"]["labels"]))
        until_it_says(process, "once more")
        until_it_says(process, "c1 is done")
        sweep = serving_lab.kubectl("get", "pods", "-lbenchwatch/role=load0", "-oname").strip()
        serving_lab.kubectl("exec", sweep, "--", "touch", "/dev/shm/go")
        rows = json.loads(process.communicate()[0])
    assert (statuses(rows), rows[0]["evictions"], serving_lab.leftovers()) == (["ok"] * 3, 1, [])
