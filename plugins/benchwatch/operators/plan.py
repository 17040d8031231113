"""Operators that describe runs. They read files when they run, never when the DAG is parsed."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, conf

from benchwatch.model.errors import InputError
from benchwatch.operators.base import retrying_only_what_may_pass

if TYPE_CHECKING:
    from airflow.sdk import Context

    from benchwatch.model.run import Request, Run
    from benchwatch.model.site import Site

REFUSALS = "refusals"


def _request(context: Context, **details: Any) -> Request:
    from benchwatch.model.run import Request

    dag_run, dag_id = context["dag_run"], context["dag"].dag_id
    # A run that is triggered by hand may have no logical date.
    moment = (dag_run.logical_date or dag_run.run_after).astimezone(dt.UTC)
    return Request(
        origin=f"airflow/{dag_id}/{dag_run.run_id}",
        date=moment.date(),
        listed_at=moment,
        requested_by=dag_run.triggering_user_name or "airflow",
        airflow_dag_id=dag_id,
        airflow_run_id=dag_run.run_id,
        **details,
    )


def _dag_folder(context: Context) -> Path:
    return Path(context["dag"].fileloc).absolute().parent


def _site(given: str | None, context: Context) -> Site:
    from benchwatch.recipes.site import load_site

    folder = _dag_folder(context)
    project = next((each.parent for each in (folder, *folder.parents) if each.name == "dags"), folder.parent)
    return load_site(given and folder / given, project)


def _described(run: Run) -> dict[str, Any]:
    return run.model_dump(mode="json")


class PlanNightlyOperator(BaseOperator):
    """Returns a run for each recipe that lists `nightly`, on the image of the DAG run's logical date.

    Recipes that cannot be planned are in the XCom `refusals`, for `JudgeOperator`.

    :param site: The site file, relative to the DAG's; else $BENCHWATCH_SITE, else `include/site.yaml` beside `dags/`.
    """

    template_fields: Sequence[str] = ("site",)

    def __init__(self, *, site: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.site = site

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from benchwatch.campaigns.nightly import NIGHTLY, plan_nightly

        with retrying_only_what_may_pass():
            plan = plan_nightly(_site(self.site, context), _request(context, campaign=NIGHTLY))
            if len(plan.runs) > (limit := conf.getint("core", "max_map_length")):
                raise InputError(
                    f"The plan has {len(plan.runs)} runs, but Airflow's [core] max_map_length is {limit}. Raise it."
                )
        for refusal in plan.refusals:
            self.log.error("Not planned: %s", refusal.reason)
        context["ti"].xcom_push(REFUSALS, [refusal.model_dump(mode="json") for refusal in plan.refusals])
        return [_described(run) for run in plan.runs]


class PlanRunOperator(BaseOperator):
    """Returns the description of one run, from plain arguments and no recipe.

    The XComs `name` (safe in Kubernetes), `image` and `artifacts` (where the workload may write) are for the launch.

    :param benchmark: Names the series, as a recipe's name does.
    :param model: The model that is trained.
    :param cluster: A mapping like a site's entry, or the name of one of the site's clusters.
    :param image: The image that is measured.
    :param artifacts: A folder or `gs://` URL.
    :param results: A SQLite file or `bigquery://project/dataset`.
    :param site: Read if `cluster` is a name, or `artifacts` or `results` is left out. See `PlanNightlyOperator`.
    :param settings: Further recipe keys, such as `precision`, `gpus` and `training`. With `load`, it is serving.
    :param trial: Judge the result, but keep it out of the series.
    :param comment: Stored with the row.
    """

    template_fields: Sequence[str] = (
        *("benchmark", "model", "cluster", "image", "artifacts", "results", "site", "settings", "comment"),
    )

    def __init__(
        self,
        *,
        benchmark: str,
        model: str,
        cluster: str | dict[str, Any],
        image: str | None = None,
        artifacts: str | None = None,
        results: str | None = None,
        site: str | None = None,
        settings: dict[str, Any] | None = None,
        trial: bool = False,
        comment: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.benchmark, self.model, self.cluster, self.image = benchmark, model, cluster, image
        self.artifacts, self.results, self.site = artifacts, results, site
        self.settings, self.trial, self.comment = settings, trial, comment

    def execute(self, context: Context) -> dict[str, Any]:
        from benchwatch.recipes.plain import describe

        cluster = self.cluster if isinstance(self.cluster, str) else self.cluster.get("conn_id") or "default"
        given = {"name": self.benchmark, "model": self.model, "cluster": cluster, "image": self.image}
        request = _request(context, trial=self.trial, comment=self.comment)
        # One DAG run can measure one benchmark and image in several tasks.
        request = request.with_(origin=f"{request.origin}/{self.task_id}/{context['ti'].map_index}")
        with retrying_only_what_may_pass():
            site = self._own_site(cluster, context)
            run = describe({**(self.settings or {}), **given}, site, request, self.task_id, _dag_folder(context))
        for key, value in (("name", run.name), ("image", run.recipe.image), ("artifacts", run.artifacts)):
            context["ti"].xcom_push(key, value)
        return _described(run)

    def _own_site(self, cluster: str, context: Context) -> Site:
        from benchwatch.model.site import Site
        from benchwatch.model.validation import validated

        clusters = None if isinstance(self.cluster, str) else {cluster: self.cluster}
        given = {"artifacts": self.artifacts, "results": self.results, "clusters": clusters}
        inherited = {} if all(given.values()) else _site(self.site, context).model_dump()
        merged = inherited | {key: value for key, value in given.items() if value}
        return validated(Site, merged, self.task_id, _dag_folder(context))
