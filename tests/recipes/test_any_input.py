"""Whatever a recipe holds, the answer is a run or a message."""

import datetime as dt
from contextlib import suppress

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchwatch.model.errors import InputError
from benchwatch.model.recipe import Recipe
from benchwatch.model.run import Request, Run
from benchwatch.recipes.recipe_template import read_templates
from benchwatch.recipes.resolve import needs_an_image, resolve
from benchwatch.recipes.site import load_site

KEYS = [*Recipe.model_fields, "extends", "matrix"]
INNER = ["helm", "chart", "set", "values", "command", "env", "steps", "window", "include", "exclude", "gpus", "image"]
WORDS = ["{{ gpus }}", "{{ image }}", "{{ name }}", "{{ [1] }}", "{{ 1 / 0 }}", "{%", "local", "echo", ".", "~x", "\0"]
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS) | st.text(max_size=3)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(INNER) | scalars, inner, max_size=2),
    max_leaves=5,
)
VALID = {"kind": "training", "cluster": "local", "model": "m", "launch": {"command": ["echo"]}}
REQUEST = Request(origin="test", date=dt.date(2026, 3, 1), listed_at=dt.datetime.now(dt.UTC), requested_by="test")


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(changes=st.dictionaries(st.sampled_from(KEYS), values, min_size=1, max_size=2))
def test_a_recipe_is_refused_or_survives_the_trip_between_tasks(project, changes):
    file = project.write("recipes/demo.yaml", yaml.safe_dump(VALID | changes, sort_keys=False))
    with suppress(InputError):
        for template in read_templates(file):
            needs_an_image(template)
            run = resolve(template, load_site(None, project.folder), REQUEST)
            assert template.membership.campaigns == run.recipe.campaigns
            assert Run.model_validate_json(run.model_dump_json()).fingerprint_parts == run.fingerprint_parts
