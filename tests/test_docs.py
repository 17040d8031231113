"""The docs' examples load, and their lists are whole."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from benchwatch import operators
from benchwatch.model import recipe, scaling, serving, site
from benchwatch.model.helm import GitSource, Helm
from benchwatch.model.images import ImageSource
from benchwatch.model.row import Acceptance
from benchwatch.model.slurm import Container, Slurm
from benchwatch.results import open_results
from benchwatch.results.schema import COLUMNS
from tests.support.project import ROOT
from tests.support.rows import row

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(*names):
    return "".join((ROOT / f"docs/{name}.md").read_text() for name in names)


def test_the_yaml_examples_make_a_valid_site(project, helm):
    for folder in ("charts", "values", "manifests"):
        shutil.copytree(ROOT / "include" / folder, project.folder / folder)
    for path, content in re.findall(
        r"```yaml\n# (\S+)\n(.*?)```", text("site", "recipes", "serving", "campaigns", "autoscaling"), re.DOTALL
    ):
        project.write(path, content)
    outcome = project.cli("check", "--json")
    assert (outcome.status, len(outcome.json)) == (0, 8), outcome.err


def test_the_sql_example_runs(tmp_path):
    open_results(str(tmp_path / "db")).write([row(recipe="llama70b-pretrain")])
    [query] = re.findall(r"```sql\n(.*?)```", text("results"), re.DOTALL)
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        assert database.execute(query).fetchall() == [("2026-03-01", "demo:1", 1.0, None, None)]


def keys(*models):
    return {key for model in models for key in model.model_fields}


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        (["results", "metrics", "autoscaling"], COLUMNS),
        (["autoscaling"], keys(scaling.Scaling, scaling.Phase)),
        (["operators"], operators.__all__),
        (["site"], keys(site.Site, site.LocalCluster, site.KubernetesCluster, site.Aiperf, site.Nightly, site.Notify)),
        (["site"], keys(site.Gke, site.Janitor)),
        (["existing-setups"], keys(site.RecipeRepository, GitSource)),
        (["slurm", "site"], keys(site.SlurmCluster, Slurm, Container)),
        (["results"], keys(Acceptance)),
        (["verdicts", "campaigns"], keys(recipe.Judge, recipe.Reproducibility, recipe.Membership, ImageSource)),
        (
            ["recipes", "serving", "campaigns"],
            keys(serving.Load, recipe.Recipe, recipe.Launch, Helm, recipe.Training, recipe.ModelShape),
        ),
    ],
)
def test_every_public_name_is_documented(pages, names):
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text(*pages)))))
    assert set(names) - documented == set()


def test_links_lead_somewhere():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([\w/.]+)#?([\w-]*)\)", page.read_text())]
    assert links
    for page, target, anchor in links:
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)
