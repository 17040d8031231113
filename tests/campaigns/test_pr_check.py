"""`benchwatch run --against`, and `accept`."""

import pytest

from tests.support.project import SLOW_ONCE, column, march


@pytest.fixture
def slow_main(project):
    project.recipe(env=SLOW_ONCE)
    project.history([*march(1, 6), *march(7, 9, "~0.6")])
    return project


def against(project, image, *options):
    outcome = project.cli("run", "demo", "--image", image, "--against", *options, "--json")
    return outcome.status, column(outcome.json, "verdict")


def test_a_regression_that_is_already_on_main_is_not_blamed_on_the_change(slow_main):
    assert slow_main.run("--image", "pr~0.6")[0] == 3
    assert against(slow_main, "pr~0.6", "latest") == (0, ["steady"])
    assert against(slow_main, "pr~0.5", "latest") == (0, ["improved"])
    assert against(slow_main, "pr~0.7", "latest") == (3, ["regressed", "regressed", None])
    assert against(slow_main, "pr~0.6", "demo:2026-03-06") == (3, ["regressed", "regressed", None])
    assert column(slow_main.rows(), "verdict", "trial").count(("regressed", True)) == 5


def test_nor_is_one_that_main_has_shown_only_once(project):
    project.recipe()
    project.history([*march(1, 6), "demo:2026-03-07~0.6"])
    assert against(project, "pr~0.6", "latest") == (0, ["steady"])


def test_a_slow_node_is_cleared_by_the_rerun_before_the_exit_status_is_set(slow_main):
    slow_main.write("recipes/slow-once", "")
    assert against(slow_main, "pr~0.6", "latest") == (0, ["steady"] * 2)


def test_without_reruns_a_suspect_result_is_exit_3(slow_main):
    assert against(slow_main, "pr~0.7", "latest", "--set", "judge.rerun=false") == (3, ["suspect"])


def test_one_published_image_is_enough_to_compare_with(project):
    project.recipe()
    project.history(["main"])
    assert [against(project, image, "latest")[0] for image in ("pr~0.505", "pr~0.6")] == [0, 3]


def test_pairs_are_interleaved_and_need_no_history(project):
    project.recipe(env={"BEFORE": 'echo "$IMAGE" >> order'})
    assert against(project, "pr~0.6", "main", "--paired", "--repeat", 2)[0] == 3
    assert (project.folder / "recipes/order").read_text().split() == [
        "main",
        "pr~0.6",
        "pr~0.6",
        "main",
        "main",
        "pr~0.6",
    ]
    assert {(row["image"], row["verdict"]) for row in project.rows()} == {("main", None), ("pr~0.6", "regressed")}
    assert against(project, "main", "main", "--paired") == (0, [None, "steady", "steady", None, None, "steady"])


def test_pairs_do_not_blame_the_change_for_a_cluster_that_has_slowed(project):
    project.recipe(env={"BEFORE": "STEP_S=0.9"})
    project.history(march(1, 6))
    options = ["--set", "judge.controls=false"], ["--paired"]
    assert [against(project, "pr", "latest", *each)[0] for each in options] == [3, 0]


def test_two_slow_controls_clear_the_change_unless_it_is_slower_than_they_are(project):
    project.recipe(env={"BEFORE": "case $IMAGE in pr-bad) STEP_S=1.2;; *) STEP_S=0.9;; esac"})
    project.history(march(1, 6))
    assert against(project, "pr", "latest") == (0, ["cluster_changed", "cluster_changed", None, None])
    assert against(project, "pr-bad", "latest") == (3, ["regressed", "regressed", None])


def test_an_image_that_is_only_a_label_gets_no_control(project):
    project.recipe(env={"IMAGE": "fixed~0.9"})
    project.history(march(1, 6))
    assert against(project, "pr", "latest") == (3, ["regressed"] * 2)


def test_a_quarantined_recipe_and_one_without_a_baseline_stop_no_other(slow_main):
    slow_main.recipe("new")
    slow_main.recipe("flaky", env={"BEFORE": "exit 1"}, quarantined=True)
    slow_main.history(march(1, 6), "flaky")
    outcome = slow_main.cli("run", "*", "--image", "pr~0.6", "--against", "latest", "--json")
    found = column(outcome.json, "recipe", "status")
    assert (outcome.status, found) == (0, [("demo", "ok"), ("flaky", "failed"), ("new", "not_run")])
    assert "nothing to compare with" in outcome.json[-1]["reason"]


def test_a_pair_whose_other_image_fails_is_a_failure(project):
    project.recipe()
    assert against(project, "pr", "main~nan", "--paired", "--repeat", 1) == (1, [None, "no_baseline"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--against", "demo:never"], "nothing to compare with"),
        (["--against", "latest", "--set", "steps=30"], "nothing to compare with"),
        (["--against", "latest", "--publish"], "no --publish"),
        (["--paired"], "goes with --against"),
        (["--against", "latest", "--markdown", "/dev/null/a.md"], "cannot be written"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_launch(slow_main, options, cause):
    assert cause in slow_main.refusal("run", "demo", "--image", "pr", *options)
    assert not (slow_main.folder / "var/work").exists()


def test_markdown_keeps_names_as_text(slow_main):
    file = slow_main.folder / "result.md"
    against(slow_main, "`@all|<b>~0.7", "latest", "--markdown", file)
    heading, _, _, _, first, second, *_ = file.read_text().splitlines()
    assert (heading, "**regressed** (rerun)" in second) == ("### benchwatch: slower, or an SLO is missed", True)
    assert "| `` `@all\\|<b>~0.7 `` | ` train ` | **regressed** | +16.7% |" in first


def test_a_sweep_is_compared_point_by_point(serving, project):
    serving.local(load={"env": {"SLOWER_AT_2": "{{ 2 if image == 'pr' else 1 }}"}, "concurrency": [1, 2]})
    project.publish("main")
    outcome = project.cli("run", "demo", "--image", "pr", "--against", "latest", "--json")
    assert (outcome.status, column(outcome.json, "concurrency", "verdict")) == (
        3,
        [(1, "steady"), *[(2, "regressed")] * 2, (2, None)],
    )


def test_accepting_an_image_closes_its_regression(slow_main):
    accepted = slow_main.cli("accept", "demo", "--image", "demo:2026-03-09~0.6", "--why", "a correctness fix")
    assert (accepted.status, "a correctness fix" in accepted.out, "Still open" in accepted.out) == (0, True, False)
    assert [slow_main.run("--image", image)[0] for image in ("pr~0.6", "pr~0.7")] == [0, 3]


def test_accepting_the_last_good_image_says_what_is_still_open(slow_main):
    assert "Still open" in slow_main.cli("accept", "demo", "--image", "demo:2026-03-06", "--why", "x").out


def test_carrying_over_joins_the_series_that_an_edit_split(project):
    project.recipe()
    project.history(march(1, 6))
    carry_over = ["accept", "demo", "--why", "a log setting", "--carry-over", "--image"]
    assert "none to carry over" in project.refusal(*carry_over, "demo:2026-03-06")
    project.recipe(env={"VERBOSE": 1})
    assert project.publish("demo:2026-03-07").json[0]["verdict"] == "no_baseline"
    assert column(project.cli(*carry_over, "demo:2026-03-07", "--json").json, "verdict") == ["steady"]
    assert project.run("--image", "pr~0.9")[0] == 3
    assert against(project, "pr~0.9", "demo:2026-03-03")[0] == 3


def test_only_a_published_image_can_be_accepted_and_only_with_a_reason(slow_main):
    assert "Did you mean 'demo:2026-03-09~0.6'" in slow_main.refusal(
        "accept", "demo", "--image", "demo:2026-03-09~", "--why", "x"
    )
    assert "say why" in slow_main.refusal("accept", "demo", "--image", "demo:2026-03-06", "--why", " ")
