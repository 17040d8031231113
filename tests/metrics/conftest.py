import pytest


@pytest.fixture
def parse(project):
    """`benchwatch parse` of some lines or a path: its runs, once the exit status is seen to match them."""

    def parsed(log, *options):
        path = project.write("train.log", "".join(log)) if isinstance(log, list) else log
        outcome = project.cli("parse", path, *options, "--json")
        assert outcome.status == (0 if all(run["valid"] for run in outcome.json) else 1)
        return outcome.json

    return parsed
