import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchwatch.model.fields import parse_duration
from benchwatch.model.images import split_image
from benchwatch.model.names import workload_name


@given(recipe=st.text(), run_id=st.text())
@example("70B/Llama_3.1 " * 9, "manual__2026-03-01T03:00:00+00:00")
@example("模型", "")
def test_names_are_valid_whatever_the_recipe_is_called(recipe, run_id):
    name = workload_name(recipe, run_id)
    assert re.fullmatch(r"[a-z][-a-z0-9]{0,35}[a-z0-9]", name)
    assert name != workload_name(recipe, run_id + "2")


@pytest.mark.parametrize(
    ("image", "parts"),
    [
        ("host:5000/a/b:1.10", ("host:5000/a/b", "1.10")),
        ("host:5000/a/b", ("host:5000/a/b", None)),
        ("a:v1@sha256:00", ("a", "v1")),
        ("a@sha256:00", ("a", None)),
    ],
)
def test_split_image(image, parts):
    assert split_image(image) == parts


@pytest.mark.parametrize(("text", "seconds"), [(90, 90), ("90s", 90), ("45M", 2700), ("1.5h", 5400), ("1h 30m", 5400)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5", "1h30", "10:29", "5ms", True, "inf"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)
