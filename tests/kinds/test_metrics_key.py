"""The recipe key `metrics`: what it refuses, and the specs that it puts in a row."""

import pytest

from benchwatch.model.recipe import Recipe
from benchwatch.runs.rows import unmeasured_rows
from tests.support.project import TRAINER

PEAK = {"pattern": r"peak: ([\d.]+)", "better": "lower"}
IN_JSON = {"file": "a.json", "key": "a.b", "better": "higher"}


def specs_of(project, recipe="demo"):
    return unmeasured_rows(project.planned(recipe)[0], "ok", None)[0].metric_specs


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ({"peak": PEAK | {"pattern": "peak: (["}}, "metrics.peak.pattern: 'peak: ([' is not a regular expression"),
        ({"peak": PEAK | {"pattern": r"peak: (?:\d+)"}}, "has no group"),
        ({"peak": PEAK | {"better": None}}, "metrics.peak: a metric of your own needs `better: higher`"),
        ({"peak": PEAK | {"better": "smaller"}}, "'higher' or 'lower', not 'smaller'"),
        ({"peak": PEAK | {"take": "average"}}, "'median' or 'sum', not 'average'"),
        ({"peak": PEAK | {"patern": "x"}}, "Did you mean 'pattern'?"),
        ({"peak": {"better": "lower"}}, "does not say how the number is read"),
        ({"peak": IN_JSON | {"file": None}}, "does not say how the number is read"),
        ({"peak": IN_JSON | {"key": None}}, "does not say how the number is read"),
        ({"peak": IN_JSON | PEAK}, "either `pattern` or `key`"),
        ({"peak": "peak: (.*)"}, "metrics.peak: expected a mapping"),
        (["mfu"], "metrics: expected a mapping"),
        ({"step_time": {}}, "unknown metric 'step_time'. Did you mean 'step_time_s'?"),
        ({"peak memory": PEAK}, "letters, digits or underscores"),
        ({"=cmd": PEAK}, "letters, digits or underscores"),
        ({"Status": PEAK}, "already has a column 'status'"),
        ({"mfu": PEAK}, "`pattern` cannot change how it is read"),
        ({"mfu": {"take": "max"}}, "`take` cannot change how it is read"),
        ({"mfu": {"better": "lower"}}, "its `better` (higher) cannot be changed"),
        ({"ttft_p99_ms": {}}, "a training recipe does not measure"),
        ({"ttft_p99_ms": {"judged": False, "at_most": 1}}, "a training recipe does not measure"),
        ({"peak": PEAK | {"at_least": 2, "at_most": -1}}, "`at_least` (2) is above `at_most` (-1)"),
        ({"peak": PEAK | {"at_least": "nan"}}, "expected a plain number"),
        ({"peak": PEAK | {"at_least": True}}, "expected a plain number"),
        ({"peak": PEAK | {"min_change": 5}}, "less than 1"),
        ({"peak": IN_JSON | {"file": "../a.json"}}, "not inside the run's artifacts folder"),
        ({"peak": IN_JSON | {"file": "/etc/a.json"}}, "not inside the run's artifacts folder"),
        ({"peak": IN_JSON | {"file": "a**.json"}}, "** must stand for whole folders"),
        ({"peak": IN_JSON | {"file": "checkpoints/a.json"}}, "part of a checkpoint"),
        ({"peak": IN_JSON | {"file": "{{ artifacts }}/a.json"}}, "Name the file relative to the artifacts folder"),
        ({"peak": PEAK | {"pattern": "{{ ds }} (.*)"}}, "{{ ds }} differs between runs"),
    ],
)
def test_check_refuses_a_metric_that_cannot_work(project, metrics, said):
    project.recipe(metrics=metrics)
    refusal = project.refusal()
    assert said in refusal
    assert "demo.yaml" in refusal


def test_a_built_in_metric_without_a_direction_can_only_have_limits(serving, project):
    serving.local(metrics={"output_tokens_mean": {"at_least": 16}})
    assert "Add `judged: false`" in project.refusal()
    serving.local(metrics={"output_tokens_mean": {"at_least": 16, "judged": False}})
    assert specs_of(project)["output_tokens_mean"].at_least == 16


def test_a_row_has_the_specs_of_the_default_and_the_named_metrics(project):
    project.recipe()
    assert list(specs_of(project)) == ["step_time_s", "step_time_mean_s", "stall_s", "final_loss"]
    peak = PEAK | {"unit": "GiB", "min_change": "5%", "at_least": -1, "at_most": 0}
    project.recipe(
        metrics={"peak": peak, "mfu": None, "step_time_s": {"judged": False}, "ttft_p99_ms": {"judged": False}}
    )
    specs = specs_of(project)
    assert [name for name, spec in specs.items() if spec.judged] == ["final_loss", "peak", "mfu"]
    assert ("step_time_s" in specs, "ttft_p99_ms" in specs) == (True, False)
    own = specs["peak"]
    assert (own.unit, own.better, own.min_change, own.at_least, own.at_most) == ("GiB", "lower", 0.05, -1, 0)
    assert (specs["mfu"].better, specs["mfu"].source) == ("higher", None)


def test_only_the_way_of_reading_changes_a_source_and_nothing_changes_the_fingerprint(project):
    def identity(**changes):
        project.recipe(metrics={"peak": PEAK | changes})
        return specs_of(project)["peak"].source, project.plan()["fingerprint"]

    project.recipe()
    fingerprint = project.plan()["fingerprint"]
    assert (
        identity() == identity(take="last", unit="GiB", at_most=3, better="higher") == ("911f8495737217b9", fingerprint)
    )
    changed = [identity(), identity(take="max"), identity(file="a.log"), identity(pattern="token: trainer.sh (.*)")]
    assert len({source for source, _ in changed}) == 4
    assert {each for _, each in changed} == {fingerprint}


def test_a_recipe_without_metrics_is_described_as_the_first_release_described_it(project):
    project.recipe()
    described = project.planned()[0].model_dump(mode="json")["recipe"]
    assert "metrics" not in described
    assert Recipe.model_validate(described).metrics == {}


def test_a_pattern_survives_extends_matrix_set_and_masking(project):
    pattern = r"^{#\d{2}} token=(\d{1,3}) \\"
    project.recipe(
        "_base",
        launch={"command": ["sh", str(TRAINER)], "env": {"AFTER": r"printf '%s\n' '{#12} token=345 \' 'size 8: 7 9'"}},
        metrics={"odd": PEAK | {"pattern": pattern}, "gone": PEAK, "sized": PEAK},
    )
    own = {"odd": {"unit": "x"}, "gone": None, "sized": {"pattern": r"size {{ size }}: (\d{1})"}}
    project.write("recipes/demo.yaml", {"extends": "_base.yaml", "matrix": {"size": [8]}, "metrics": own})
    added = ["--set", r"metrics.added.pattern=: \d{1} (\d){{0}}?|7 9", "--set", "metrics.added.better=lower"]
    assert project.plan(*added, recipe="demo-8")["resolved"]["metrics"]["added"]["pattern"] == added[1].split("=")[1]
    added[1] = r"metrics.added.pattern=8: \d{1} (\d)"
    _, row = project.run(*added, recipe="demo-8")
    assert [row["metrics"].get(name) for name in ("odd", "sized", "added", "gone")] == [345, 7, 9, None]
    assert (row["metric_specs"]["odd"]["unit"], row["warnings"][1:]) == ("x", [])


def test_floors_and_published_values_may_name_own_metrics(project):
    metrics = {"margin": PEAK | {"better": "higher"}, "peak": PEAK}
    project.recipe(metrics=metrics, judge={"floors": {"margin": -1}}, reproducibility={"published": {"peak": 3}})
    assert project.cli("check").status == 0
    project.recipe(metrics=metrics, judge={"floors": {"margn": 1}})
    assert "Did you mean 'margin'?" in project.refusal()
    project.recipe(metrics=metrics, judge={"floors": {"peak": 1}})
    assert "so it has no floor" in project.refusal()
