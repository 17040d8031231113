"""Pins a release: `PYTHON -m tests.compatibility.pin NAME [PART...]`, where PYTHON has that release installed.

It writes releases/NAME/. The part `state` needs the BigQuery emulator.
"""

import importlib
import sys
from pathlib import Path

PARTS = ("state", "fingerprints", "surface")

if __name__ == "__main__":
    name, *parts = sys.argv[1:]
    target = Path(__file__).with_name("releases") / name
    target.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        importlib.import_module(f"tests.compatibility.pin_{part}").pin(target)
