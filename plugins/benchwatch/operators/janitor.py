"""The operator that runs the janitor."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowRuntimeError

from benchwatch.model.errors import RunError
from benchwatch.operators.campaigns import SiteOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from benchwatch.model.site import Site


class JanitorOperator(SiteOperator):
    """Removes what dead runs left behind, and returns what it did. It fails if a chore could not be done.

    Unlike `benchwatch janitor`, it knows a run to be dead as soon as its DAG run has ended.
    It reads the param `dry_run`.
    """

    def perform(self, site: Site, context: Context) -> list[dict[str, Any]]:
        from benchwatch.hooks.cluster import ClusterHook
        from benchwatch.upkeep.janitor import Janitor

        def has_ended(dag_id: str, run_id: str) -> bool:
            with suppress(AirflowRuntimeError):  # The DAG run may belong to another Airflow installation.
                return context["ti"].get_dagrun_state(dag_id, run_id) in ("success", "failed")
            return False

        dry_run = bool(context["params"].get("dry_run"))
        chores = Janitor(site, lambda _, cluster: ClusterHook(cluster).access(), has_ended, dry_run=dry_run).sweep()
        for chore in chores:
            self.log.info("%s", chore.line)
        if failed := [chore.line for chore in chores if chore.error]:
            raise RunError("\n".join(failed))
        return [chore.model_dump(mode="json") for chore in chores]
