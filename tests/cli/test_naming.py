"""How commands find the recipe, image and run that a person names."""

import pytest

from tests.support.project import column

REPOSITORY = "registry.example:5000/team/demo"
DIGEST = "sha256:" + "3f2a1c9b" * 8


@pytest.mark.parametrize("name", ["demo:v9", "v9", "team/demo:v9", f"demo:v9@{DIGEST[:19]}", DIGEST[:15]])
def test_accept_takes_a_short_name_and_needs_no_file(project, name):
    file = project.recipe()
    project.history([f"{REPOSITORY}:v9@{DIGEST}", f"{REPOSITORY}:v19"])
    file.unlink()
    accepted = project.cli("accept", "demo", "--image", name, "--why", "fine", "--json").json
    assert column(accepted, "image") == [f"{REPOSITORY}:v9@{DIGEST}"]


def test_a_name_that_is_ambiguous_or_only_part_of_a_word_is_refused(project):
    project.recipe()
    project.history(["one.example/demo:v1", "two.example/demo:v1", f"two.example/demo:v2@{DIGEST}"])

    def refusal(name, recipe="demo"):
        return project.refusal("accept", recipe, "--image", name, "--why", "fine")

    assert "in one.example/demo and in two.example/demo" in refusal("demo:v1")
    for name in ("emo:v1", "1", "demo:v2@sha256:aaaa"):
        assert "has no published result" in refusal(name)
    assert "No recipe is called 'dmeo'" in refusal("v2", "dmeo")


def test_compare_prefers_the_published_run_to_a_later_trial(project):
    project.recipe()
    project.history(["demo:v1", "demo:v2"])
    project.history(["demo:v2", "demo:v3"], trial=True)

    def trials(*names):
        found = project.cli("compare", "--recipe", "demo", *names, "--json").json
        return found["before"]["trial"], found["after"]["trial"]

    assert (trials("v1", "v2"), trials("v2", "v3")) == ((False, False), (False, True))


def test_a_nightly_refuses_a_recipe_that_is_not_nightly(project):
    file = project.recipe()
    project.recipe("daily", campaigns=["nightly"], days=["mon"])
    for names in (["demo"], ["daily", "demo"], [file], ["de*"]):
        assert "does not list `nightly` in demo" in project.refusal("nightly", *names)
    assert project.rows() == []
    assert column(project.cli("nightly", "d*", "--date", "2026-03-02", "--json").json, "recipe") == ["daily"]
    assert "leave out Tuesday" in project.cli("nightly", "daily", "--date", "2026-03-03").err
