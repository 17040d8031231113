import pytest

from benchwatch.campaigns.reproducibility import ReproducibilityChoice, plan_reproducibility
from benchwatch.cli.run_specs import request_for, site_for
from tests.support.project import column, march

# Each run takes the next step time from the file `times`.
FROM_THE_FILE = {"BEFORE": "STEP_S=$(head -n 1 times); sed -i 1d times"}


def week(project, *times, options=()):
    project.write("recipes/times", "".join(f"{time}\n" for time in times))
    outcome = project.cli("reproducibility", *options, "--json")
    return outcome.status, outcome.json["reports"]


def recipe(project, **settings):
    project.recipe(env=FROM_THE_FILE, campaigns="reproducibility", reproducibility={"repeats": 3, **settings})


def test_it_reports_the_spread_and_an_interval(project):
    recipe(project)
    status, [report] = week(project, 0.9, 1.0, 1.1)
    margin = 4.3027 * 0.1 / 3**0.5
    expected = {"runs": 3, "mean": 1, "stdev": 0.1, "low": 1 - margin, "high": 1 + margin}
    assert (status, report["spread"], report["is_reproduced"]) == (0, pytest.approx(expected, rel=1e-4), None)


@pytest.mark.parametrize(("published", "status", "is_reproduced"), [(0.99, 0, True), (0.9, 3, False), (1.1, 0, False)])
def test_a_published_figure_fails_it_only_if_the_runs_are_slower(project, published, status, is_reproduced):
    recipe(project, published={"step_time_s": published}, tolerance="2%")
    found, [report] = week(project, 1, 1, 1)
    assert (found, report["is_reproduced"]) == (status, is_reproduced)


def test_a_published_figure_that_was_not_measured_is_a_failure(project):
    recipe(project, published={"mfu": 0.4})
    assert week(project, 1, 1, 1)[0] == 1


def test_the_same_image_drifting_is_the_clusters_change_and_no_regression(project):
    recipe(project, image="demo:2026-03-06")
    project.history(march(1, 6))
    weeks = [week(project, time, time * 1.002, time * 0.998) for time in (0.5, 0.501, 0.6)]
    assert [(status, report["cluster_changed"]) for status, [report] in weeks] == [(0, False), (0, False), (0, True)]
    assert {row["verdict"] for row in project.rows() if row["image"] == "demo:2026-03-06"} == {"steady", None}
    assert week(project, 0.9, 0.9, options=["--image", "other", "--repeat", 2])[1][0]["cluster_changed"] is False


def test_a_moving_tag_is_pinned_for_all_runs(project, registry):
    project.recipe(campaigns="reproducibility", image={"repository": registry.repository, "tags": "nightly"})
    pinned = registry.push("nightly", "2026-03-01T00:00:00Z")
    assert column(project.cli("reproducibility", "--repeat", 2, "--json").json["rows"], "image") == [pinned] * 2


def test_on_kubernetes_a_name_is_pinned_too_or_the_run_says_that_it_is_not(project, registry, offline_helm):
    project.helm_recipe(image=f"{registry.repository}:v1")
    pinned = registry.push("v1", "2026-03-01T00:00:00Z")

    def first_run(image):
        choice = ReproducibilityChoice(recipes=["demo"], image=image)
        return plan_reproducibility(site_for(None), request_for(campaign="reproducibility"), choice).runs[0]

    assert (first_run(None).recipe.image, first_run(None).warnings) == (pinned, [])
    assert "not pinned by digest" in first_run(f"{registry.repository}:side-loaded").warnings[0]


def test_a_sweeps_published_figure_belongs_to_one_point(serving, project):
    settings = {"repeats": 2, "published": {"output_tokens_per_s": 200}}
    serving.local(load={"concurrency": [1, 2]}, reproducibility=settings)
    assert "must name the one point" in project.refusal("reproducibility", "demo")
    serving.local(load={"concurrency": [1, 2]}, reproducibility=settings | {"at": {"concurrency": 2}})
    status, reports = week(project, options=["demo"])
    checked = [(each["point"], each["is_reproduced"]) for each in reports if each["published"]]
    assert (status, len(reports), checked) == (0, 6, [("isl32-osl16-c2", True)])
