import shutil

import pytest

from tests.support.project import CHART


def test_what_is_not_part_of_a_series(project):
    env = {"OUT": "{{ artifacts }}/x-{{ ds }}", "WHO": "{{ name }}:{{ port }}", "HF_TOKEN": "first-token"}
    project.recipe(env=env)
    before = project.plan()["fingerprint"]
    other = {"timeout": "5m", "campaigns": ["nightly"], "judge": {"min_change": 0.1}, "description": "x"}
    project.recipe("renamed", env={**env, "HF_TOKEN": "second-token", "NEW": "{{ name }}"}, **other)
    after = project.plan("--image", "other:2", "--date", "2020-01-01", "--artifacts", "elsewhere", recipe="renamed")
    assert after["fingerprint"] == before


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("gpus=8", "gpus"),
        ("launch.env.A=1", "launch.env.A"),
        ("rate=2", "launch.env.ARGS"),
        ("steps=30", "training.steps"),
    ],
)
def test_plan_names_the_key_that_starts_a_new_series(project, setting, key):
    project.recipe(vars={"rate": 1}, env={"ARGS": "{{ image }} {{ rate }}"})
    assert "no published result yet" in project.plan()["series"]
    project.run("--publish")
    assert project.plan()["series"].startswith("continues")
    assert project.plan("--set", setting)["series"] == f"new, since these changed: {key}"


def test_other_hardware_is_another_series(project):
    project.recipe()
    before = project.plan()["fingerprint"]
    project.site(clusters={"local": {"kind": "local", "gpu": "h200"}})
    assert project.plan()["fingerprint"] != before


def test_the_contents_of_chart_values_and_config_count_and_their_looks_do_not(project, offline_helm):
    def fingerprint(values="workload: {nodes: 2}\n", config="rate: 1\n", folder="a"):
        files = {"workload_config": str(project.write(f"{folder}/config.yaml", config))}
        values = str(project.write(f"{folder}/values.yaml", values))
        project.helm_recipe(helm={"chart": "../chart", "values": values, "set_file": files})
        return project.plan()["fingerprint"]

    chart = shutil.copytree(CHART, project.folder / "chart")
    first = fingerprint()
    (chart / "README.md").write_text("new")
    assert fingerprint("\ufeff# note\r\nworkload:\r\n  nodes: 2\r\n", "rate: 1 # note\n", "b") == first
    changed = {fingerprint(values="workload: {nodes: 3}"), fingerprint(config="rate: 2")}
    (chart / "templates/more.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}")
    assert len({first, *changed, fingerprint()}) == 4
