"""The settings of a package's launcher are in the fingerprint and in the schema, whatever their types."""

import jsonschema
import pytest

from benchwatch.model.extensions import LAUNCHERS
from benchwatch.recipes.from_operator_args import with_launch

pytestmark = pytest.mark.usefixtures("packages")

UNUSUAL = """
import enum
from benchwatch_example.launcher import Script, ScriptLauncher

class Entry(ScriptLauncher):
    class settings_model(Script):
        mode: enum.Enum("Mode", {"fast": "fast"}) = "fast"
        size: tuple[int, int] = (1, 2)
"""


def test_an_edit_starts_a_series_and_a_new_image_date_or_token_does_not(project):
    def fingerprint(*arguments):
        token = ["--set", f"launch.script.env.HF_TOKEN=private-{len(arguments)}"]
        return project.plan(*token, *arguments, recipe="scripted")["fingerprint"]

    first = fingerprint()
    assert fingerprint("--image", "nanogpt:2", "--date", "2026-03-02") == first
    edits = ("step_ms=1", "launch.script.shell=bash", "launch.script.env.A=1")
    assert len({first, *(fingerprint("--set", each) for each in edits)}) == 4


def test_the_same_holds_for_an_operators_arguments(project):
    run, _ = project.planned("scripted")

    def parts(text):
        return with_launch(run, {"launch": {"script": {"text": text}}}, "launch").fingerprint_parts

    assert parts(f"train {run.name}") == parts(f"train {run.recipe.image}") != parts("train more")


def test_the_schema_describes_enums_and_tuples(project, packages):
    packages.add("other", UNUSUAL, LAUNCHERS, "mine")
    is_valid = jsonschema.Draft202012Validator(project.cli("schema", "recipe").json).is_valid
    assert [is_valid({"launch": {"mine": {"mode": each, "size": [3, 4]}}}) for each in ("fast", "no")] == [True, False]
