import pytest


@pytest.fixture
def parse(project):
    """Run `benchwatch parse` on some lines or a path, check that the exit status fits, and return the runs."""

    def parsed(log, *options):
        path = project.write("train.log", "".join(log)) if isinstance(log, list) else log
        outcome = project.cli("parse", path, *options, "--json")
        assert outcome.status == (0 if all(run["valid"] for run in outcome.json) else 1)
        return outcome.json

    return parsed
