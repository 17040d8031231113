"""Writes the snapshot of the installed release's public surface. pin.py runs this, after it has pinned the state."""

import json
import os
import tempfile
from pathlib import Path

from tests.compatibility.outputs import observed_surface
from tests.compatibility.surface import defined_surface


def pin(target):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("AIRFLOW_HOME", f"{scratch}/airflow")
        surface = defined_surface(Path(scratch, "new"))
        snapshot = {
            "defined": surface.offers,
            "requires": surface.requires,
            "observed": observed_surface(Path(scratch), target.name),
        }
    (target / "surface.json").write_text(json.dumps(snapshot, indent=1, sort_keys=True, default=sorted) + "\n")
