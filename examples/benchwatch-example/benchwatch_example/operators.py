"""The launcher as an operator, for DAGs that are written by hand. No entry point names this, as it imports Airflow."""

from collections.abc import Sequence
from typing import Any

from benchwatch.operators import LaunchOperator


class ScriptLaunchOperator(LaunchOperator):
    """Runs a shell script on a local cluster.

    :param script: The keys of a recipe's `launch.script`.
    """

    template_fields: Sequence[str] = ("run", "script")

    def __init__(self, *, script: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.script = script

    def recipe_keys(self) -> dict[str, Any]:
        return {"launch": {"script": self.script}}
