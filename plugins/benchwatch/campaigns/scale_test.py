"""Runs the standard autoscaling test against a running endpoint. It needs no site file, and writes to one folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchwatch.model.row import Row
from benchwatch.model.run import Request, Run
from benchwatch.model.scaling import STANDARD_LOAD, STANDARD_START, Timeline
from benchwatch.model.site import Site
from benchwatch.model.validation import validated
from benchwatch.recipes.from_operator_args import describe
from benchwatch.recipes.recipe_template import merged
from benchwatch.runs.run_state import RunState

_WHERE = "benchwatch scale-test"
_PHASE_KEYS = {"phase", "request_rate", "requests", "status", "reason", "replicas", "replicas_met", "flaps", "metrics"}


def _stated(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings without the keys whose value is None, at any depth."""
    return {
        key: _stated(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if value is not None
    }


def scale_test_run(folder: Path, request: Request, given: dict[str, Any], program: str | None) -> Run:
    """Return the test's run. The recipe keys in `given` override the standard test's, unless they are None."""
    command = {"command": str(Path(program).expanduser().absolute()) if program and "/" in program else program}
    cluster = {"kind": "local", "workdir": "work", "aiperf": command, "genai_perf": command}
    places = {"artifacts": "artifacts", "results": "results.db", "clusters": {"local": cluster}}
    site = validated(Site, places, _WHERE, folder.absolute())
    standard = {"name": "scale-test", "cluster": "local", "timeout": "24h", "ready_timeout": 60, "load": STANDARD_LOAD}
    settings = merged(standard, _stated(given))
    settings["scaling"] = {"replicas": STANDARD_START, **settings.get("scaling", {})}
    return describe(settings, site, request, _WHERE, Path.cwd())


def summary_of(run: Run, rows: Sequence[Row]) -> dict[str, Any]:
    """Return the content of `summary.json`."""
    timeline = RunState(run).read(Timeline) or Timeline()
    return {
        "passed": all(row.status == "ok" for row in rows),
        "endpoint": run.recipe.endpoint,
        "model": run.recipe.model,
        "phases": [row.model_dump(mode="json", include=_PHASE_KEYS) for row in rows],
        "timeline": timeline.model_dump(mode="json")["stretches"],
        "artifacts": run.folder,
    }
