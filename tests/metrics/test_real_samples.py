"""Files that real trainers and load generators wrote give their known metrics."""

import json
import shlex

import pytest

from tests.support.project import ROOT

SAMPLES = ROOT.parent / "shared/samples"


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared is absent, and it holds the real samples")
@pytest.mark.parametrize("group", ["training", "aiperf", "serving"])
def test_real_files_give_their_known_metrics(project, group):
    cases = json.loads((SAMPLES / "expected.json").read_text())[group]
    assert cases
    for case in cases:
        path, *options = shlex.split(case["args"])
        outcome = project.cli("parse", SAMPLES / path, *options, "--json")
        assert outcome.status == case["exit"], case
        if outcome.status != 2:
            found, known = outcome.json[-1]["metrics"], case.get("metrics", {})
            assert len(outcome.json) == case.get("runs", 1), case
            assert {name: found[name] for name in known} == pytest.approx(known, rel=2e-4), case
            assert [name for name in case.get("absent", []) if found[name] is not None] == [], case
