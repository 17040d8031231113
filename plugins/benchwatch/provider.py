"""Describes benchwatch to Airflow, for `airflow providers list` and the Providers page."""

from typing import Any

from benchwatch import __version__


def get_provider_info() -> dict[str, Any]:
    integration = {"integration-name": "benchwatch"}
    return {
        "package-name": "benchwatch",
        "name": "benchwatch",
        "description": "Benchmarks LLM training and serving images and tells whether they got slower.",
        "versions": [__version__],
        "integrations": [{**integration, "tags": ["software"]}],
        "operators": [{**integration, "python-modules": ["benchwatch.operators"]}],
        "triggers": [{**integration, "python-modules": ["benchwatch.triggers.workload"]}],
        "hooks": [{**integration, "python-modules": ["benchwatch.hooks.cluster"]}],
    }
