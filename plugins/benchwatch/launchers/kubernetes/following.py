"""What differs on Kubernetes between following a workload that ends and following a server."""

import datetime as dt
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from benchwatch.clusters.kubernetes.objects import BATCH_KINDS, SERVER_KINDS, name_of
from benchwatch.launchers.kubernetes.assessment import Assessor, ServerAssessor
from benchwatch.launchers.kubernetes.stamp import Marks
from benchwatch.launchers.kubernetes.timer import brought_forward, reference_to, timer_for, timer_name
from benchwatch.model.run import Run

if TYPE_CHECKING:
    from benchwatch.clusters.kubernetes.api import Api


class UntilItEnds:
    """Follows Jobs and JobSets until they complete. They carry their own deadlines."""

    workload_kinds: Collection[str] = BATCH_KINDS
    workload_words = "Job or JobSet"
    labelled_kinds: tuple[str, ...] = ("JobSet", "Job", "Pod")
    assessor: type[Assessor] = Assessor

    def __init__(self, run: Run, api: Callable[[], "Api"], helper_image: str) -> None:
        self._run, self._api, self._helper_image = run, api, helper_image

    async def with_deadline(self, marks: Marks, attempt: str) -> Marks:
        """Return marks under which the workload ends even if benchwatch is gone."""
        return marks

    async def end_by(self, deadline: dt.datetime) -> None:
        """Do nothing, since a Job's pods count their deadline from their own start."""


class UntilItServes(UntilItEnds):
    """Follows a server until it is ready. It cannot carry a deadline, so a timer Job owns it."""

    workload_kinds = SERVER_KINDS
    workload_words = "Deployment, StatefulSet or DynamoGraphDeployment"
    labelled_kinds = (*SERVER_KINDS, "Service", "ConfigMap", "Job", "Pod")
    assessor = ServerAssessor

    async def with_deadline(self, marks: Marks, attempt: str) -> Marks:
        async with self._api() as api:
            timer = await api.ensure(timer_for(self._run, marks, attempt, self._helper_image))
        return marks._replace(owner=reference_to(timer))

    async def end_by(self, deadline: dt.datetime) -> None:
        async with self._api() as api:
            if timer := await api.get("Job", timer_name(self._run)):
                await api.patch("Job", name_of(timer), brought_forward(timer, deadline))
