"""Past a limit the refusal is clear, and comes before the work that the limit guards."""

import random

import pytest

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
LADDER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize("file", ["site.yaml", "recipes/demo.yaml"])
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (BOMB, "line 7: its aliases make more than 500,000 values"),
        ("a: " + "[" * 5000, "nested more than 100 deep"),
        (LADDER, "nested more than 100 deep"),
        ("#" * 5 * 2**20, "larger than the 4 MiB"),
    ],
    ids=["aliases", "nesting", "nesting by aliases", "size"],
)
def test_a_file_that_is_too_much(project, file, text, said):
    project.write(file, text)
    assert said in project.refusal()


def test_a_values_file_is_bounded_too(project, offline_helm):
    project.helm_recipe(helm={"values": str(project.write("values.yaml", BOMB))})
    assert "alias" in project.refusal()


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{{ 'a' * 10 ** 10 }}", "longer than 100,000"),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
        ("{{ range(10 ** 9) | list }}", "too big"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ range.__globals__ }}", "unsafe"),
        ("{{ env.HOME }}", "unknown name 'env'"),
        ("{{ self._TemplateReference__context }}", "unsafe"),
        ("{% include '/etc/hostname' %}", "no loader"),
    ],
)
def test_a_template_reaches_neither_python_nor_the_machine(project, template, said):
    project.recipe(description=template)
    assert said in project.refusal()


def test_too_many_points_or_runs(project, serving):
    serving.local(load={"isl": list(range(1, 1001)), "osl": list(range(1, 1001))})
    assert "more than the 500" in project.refusal()
    project.recipe()
    images = project.write("images.txt", "\n".join(f"demo:{n}" for n in range(4001)))
    assert "a backfill may have 4,000" in project.refusal("backfill", "demo", "--images", images)


def test_a_sweep_and_its_trace_must_fit_into_one_config_map(project, serving):
    trace = project.write("trace.jsonl", random.Random(1).randbytes(800_000))
    project.site(clusters={"lab": {"kind": "kubernetes"}})
    for points, status in ((1, 0), (500, 2)):
        load = {"isl": None, "osl": None, "trace": str(trace), "concurrency": list(range(1, points + 1))}
        serving.recipe(cluster="lab", endpoint="http://server:8000", load=load)
        outcome = project.cli("check")
        assert (outcome.status, "a ConfigMap carries" in outcome.err) == (status, bool(status))
