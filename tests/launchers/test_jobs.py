"""A job, which has no model and no training, is launched as a trainer is."""

from tests.support.public_charts import write_public_charts

BUSBW = {"busbw": {"pattern": r"busbw (\S+)", "better": "higher"}}
JOB = {"kind": "job", "model": None, "training": None, "metrics": BUSBW}
PRINTS = {"BEFORE": "echo busbw 41.5; exit"}


def assert_it_is_measured(project):
    status, row = project.run()
    assert (status, row["metrics"].get("busbw"), row["released"]) == (0, 41.5, True), row["reason"]


def test_through_a_chart(project, lab):
    project.helm_recipe(env=PRINTS, **JOB)
    assert_it_is_measured(project)
    assert lab.leftovers() == []


def test_on_slurm(project, slurm):
    slurm.trainer(env=PRINTS, cluster="direct", **JOB)
    assert_it_is_measured(project)
    assert slurm.endings() == ["COMPLETED"]


def test_a_public_chart_is_filled_in_without_a_config(project, offline_helm):
    write_public_charts(project)
    helm = {"source": {"git": "../upstream"}, "chart": "src/helm-charts/jobset", "values": "training/plain.yaml"}
    project.helm_recipe(launch={"helm": {**helm, "launcher": "src/launchers/nemo-10-launcher.sh"}}, gpus=16, **JOB)
    outcome = project.cli("plan", "demo")
    assert (outcome.status, "kind: JobSet" in outcome.out, "busybox:local" in outcome.out) == (0, True, True), outcome
