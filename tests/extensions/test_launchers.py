"""A launcher and a log format that another package adds."""

import asyncio
import json

import jsonschema
import pytest

from benchwatch.launchers import launcher_for
from benchwatch.model.errors import InputError
from benchwatch.model.extensions import LAUNCHERS
from benchwatch.model.run import Run
from benchwatch.steps.launch import launch
from benchwatch.steps.open import open_run
from benchwatch.steps.release import release

pytestmark = pytest.mark.usefixtures("packages")

FOREVER = {"script": {"text": "echo working; sleep 600"}}
VARIANT = """
from pydantic import SecretStr
from benchwatch.launchers.base import Launcher
from benchwatch.model.fields import Section
from benchwatch_example.launcher import Script, ScriptLauncher

class Entry(ScriptLauncher):
    class settings_model(Script):
        %s
"""


def test_the_examples_recipe_is_launched_and_read_by_the_example(project):
    status, row = project.run("--image", "nanogpt:7", "--set", "step_ms=125", recipe="scripted")
    assert (status, row["metrics"]["step_time_s"], row["released"]) == (0, 0.125, True)
    assert json.loads(row["recipe_json"])["launch"]["script"]["env"] == {"IMAGE": "nanogpt:7"}
    assert b"training nanogpt:7\n" in project.stored_bytes()


def test_without_the_package_its_format_is_unread_and_its_key_unknown(project, packages):
    project.recipe(launch={"command": ["sh", "-c", "for i in $(seq 0 19); do echo iter $i: loss 1, time 5.0ms; done"]})
    assert project.run()[1]["status"] == "ok"
    packages.uninstall_the_example()
    assert project.run()[1]["status"] == "invalid"
    error = project.refusal("check", "scripted")
    assert "scripted.yaml: launch: unknown key 'script'" in error
    assert "No installed package offers it in benchwatch.launchers" in error


def test_the_timeout_ends_it_and_its_secrets_are_masked(project):
    script = {"text": "echo got $HF_TOKEN; sleep 600", "env": {"HF_TOKEN": "very-private"}}
    project.recipe(launch={"script": script}, timeout="2s")
    status, row = project.run()
    assert (status, "timeout of 2s" in row["reason"], project.processes()) == (1, True, [])
    assert (b"got ***" in project.stored_bytes(), b"very-private" in project.stored_bytes()) == (True, False)


def test_the_janitor_releases_it_from_its_stored_description(project, packages, installed_example, monkeypatch):
    project.recipe(launch=FOREVER)
    with project.start("run", "demo") as process:
        assert any("is running" in line for line in process.stderr)
        process.kill()
    packages.uninstall_the_example()
    [stored] = project.folder.glob("var/artifacts/demo/*/run.json")
    assert Run.model_validate_json(stored.read_text()).recipe.launch.launcher == "script"
    [chore] = project.cli("janitor", "--json").json
    assert "no package on this machine offers 'script' in benchwatch.launchers" in chore["error"]
    assert project.processes()

    monkeypatch.syspath_prepend(installed_example)
    packages.folder = installed_example
    packages.rescan()
    assert project.cli("janitor").status == 0
    [row] = project.rows()
    assert (row["status"], row["released"], project.processes()) == ("failed", True, [])


def test_a_run_is_released_even_if_its_settings_no_longer_suit_the_package(project):
    project.recipe(launch=FOREVER)
    run, access = project.planned()
    open_run(run)
    asyncio.run(launch(run, access))
    assert project.processes()
    older = Run.model_validate_json(run.model_dump_json().replace('"shell":"sh"', '"shell":"csh"'))
    with pytest.raises(InputError, match=r"ScriptLauncher cannot read the settings .*shell"):
        asyncio.run(launcher_for(older, access).preview(launchable=False))
    asyncio.run(release(older, access))
    assert project.processes() == []


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"scrpt": {"text": "true"}}, "launch: unknown key 'scrpt'. Did you mean 'script'?"),
        ({"comand": "true"}, "launch: unknown key 'comand'. Did you mean 'command'?"),
        ({"script": {"txt": "true"}}, "launch.script: unknown key 'txt'. Did you mean 'text'?"),
        ({"script": {}}, "'launch.script.text' is required"),
        ({"script": "true"}, "launch.script: expected a mapping"),
        ({"script": {"text": "true", "shell": "csh"}}, "launch.script.shell: Input should be 'sh' or 'bash'"),
        ({**FOREVER, "command": "true"}, "launch: give one of"),
        ({**FOREVER, "env": {"A": 1}}, "launch: `env` goes with `command` or `slurm`; `script` does not read it"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(project, written, expected):
    project.recipe(launch=written)
    assert f"demo.yaml: {expected}" in project.refusal("check", "demo")


def test_it_is_refused_on_another_kind_of_cluster(project):
    project.site(clusters={"local": {"kind": "kubernetes"}})
    assert "`launch.script` has the cluster_kind 'local', but" in project.refusal()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import no_such_module", "other:Entry cannot be used (ModuleNotFoundError: No module named 'no_such_module')"),
        ("Entry = 1", "it is not a subclass of"),
        ("from benchwatch_example.notifier import LogbookNotifier as Entry", "benchwatch.launchers.base.Launcher"),
        ("from benchwatch.launchers.base import Launcher as Entry", "it does not implement end_by, fetch"),
        ("from benchwatch.launchers.command import CommandLauncher as Entry", "its `settings_model` is not"),
        (VARIANT % "text: SecretStr", "would change when they are stored as JSON"),
    ],
)
def test_a_broken_package_fails_only_the_recipes_that_use_it(project, packages, source, expected):
    packages.add("other", source, LAUNCHERS, "mine")
    project.recipe(launch={"mine": {"file" if "Logbook" in source else "text": "true"}})
    broken, sound = project.cli("check", "--json").json
    assert (expected in broken["error"], sound["error"]) == (True, None), broken


def test_two_packages_cannot_share_a_key(project, packages):
    packages.add("other", VARIANT % "pass", LAUNCHERS, "script")
    assert "the packages benchwatch-example and other each offer 'script'" in project.refusal()


def test_the_schemas_have_the_packages_keys(project):
    recipe, site = (project.cli("schema", kind).json for kind in ("recipe", "site"))
    is_a_recipe, is_a_site = (jsonschema.Draft202012Validator(each).is_valid for each in (recipe, site))
    assert is_a_recipe({"launch": {"script": {"text": "true", "shell": "{{ shell }}"}}})
    assert not is_a_recipe({"launch": {"script": {"shell": "csh"}}})
    assert not is_a_recipe({"launch": {"scrpt": {}}})
    assert (is_a_site({"notify": {"logbook": {"file": "a"}}}), is_a_site({"notify": {"logbook": {}}})) == (True, False)
    assert recipe["$defs"]["Launch"]["properties"]["script"]["description"].startswith("A shell script")
    assert recipe["$defs"]["Script"]["properties"]["shell"]["description"] == "The shell that runs the script."


ON_KUBERNETES = """
import json
from benchwatch.launchers.kubernetes.launcher import KubernetesLauncher
from benchwatch.launchers.kubernetes.manifest import objects_in
from benchwatch.launchers.kubernetes.marks import marks_of
from benchwatch.launchers.kubernetes.stamp import stamp
from benchwatch_example.launcher import Script

class Entry(KubernetesLauncher):
    settings_model = Script

    def manifest(self, marks):
        container = {"name": "main", "image": self.run.recipe.image, "command": ["sh", "-c", self.settings.text]}
        pod = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]}
        job = {"metadata": {"name": self.run.name}, "spec": {"template": {"spec": pod}}}
        return stamp(json.dumps({"apiVersion": "batch/v1", "kind": "Job", **job}), marks)

    async def preview(self, *, launchable):
        return self.preview_of(self.manifest(marks_of(self.run)), self.run.recipe.launch, await self.scrubber())

    async def start(self, attempt):
        [job] = objects_in(self.manifest(await self.marks_to_launch(attempt)))
        async with self.api() as api:
            await api.ensure(job)
        return await self.live_workloads([job])

    async def uninstall(self, attempts):
        pass  # A Job is removed by its label.
"""


def test_a_launcher_on_kubernetes_needs_three_methods(project, packages, lab):
    packages.add("other", ON_KUBERNETES, LAUNCHERS, "pod")
    text = "for i in $(seq 0 19); do echo iter $i: loss 1, time 50.0ms; done"
    project.recipe(cluster="lab", image="busybox:local", launch={"pod": {"text": text}})
    status, row = project.run()
    assert (status, row["metrics"].get("step_time_s"), lab.leftovers()) == (0, 0.05, []), row["reason"]


def test_a_jobs_own_metrics_come_from_its_output_and_its_files(project):
    text = """echo "busbw 41.5"; echo '{"save_s": 7}' >"$OUT/summary.json" """
    metrics = {
        "busbw": {"pattern": r"busbw (\S+)", "better": "higher"},
        "save_s": {"file": "summary.json", "key": "save_s", "better": "lower"},
    }
    script = {"text": text, "env": {"OUT": "{{ artifacts }}"}}
    project.recipe(kind="job", model=None, training=None, launch={"script": script}, metrics=metrics)
    status, row = project.run()
    assert (status, row["metrics"]["busbw"], row["metrics"]["save_s"]) == (0, 41.5, 7)


BY_HAND = """
from airflow.sdk import DAG, chain
from benchwatch import operators as bw
from benchwatch_example.operators import ScriptLaunchOperator

with DAG("script_by_hand"):
    run = bw.PlanRunOperator(task_id="plan", benchmark="b", model="m", cluster="local", image="v{{ ds }}").output
    text = "echo {{ ds }}; for i in $(seq 0 19); do echo iter $i: loss 1, time 50.0ms; done"
    setup = bw.OpenRunOperator(task_id="open", run=run)
    chain(
        setup,
        ScriptLaunchOperator(task_id="launch", run=run, script={"text": text}),
        bw.WaitOperator(task_id="wait", run=run),
        bw.CollectArtifactsOperator(task_id="collect", run=run),
        bw.ReleaseOperator(task_id="release", run=run).as_teardown(setups=setup),
        bw.ParseMetricsOperator(task_id="parse", run=run),
        bw.RecordResultOperator(task_id="record", run=run),
    )
"""


def test_the_examples_operator_runs_in_a_dag_written_by_hand(project, airflow):
    dag_run = airflow.run("script_by_hand", source=BY_HAND)
    [row] = project.rows()
    assert (dag_run.state, row["metrics"]["step_time_s"], row["released"]) == ("success", 0.05, True), dag_run.errors
