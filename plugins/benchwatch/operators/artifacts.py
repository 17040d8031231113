"""Operators that copy files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from benchwatch.model.errors import InputError
from benchwatch.operators.base import RunOperator, no_retry_after_final_errors, with_retries
from benchwatch.operators.project import dag_file_of

if TYPE_CHECKING:
    from airflow.sdk import Context

    from benchwatch.model.run import Run


class CollectArtifactsOperator(RunOperator):
    """Copies the workload's logs and files into the run's folder, even after a failure, and returns that folder."""

    step = "collect"

    def perform(self, run: Run) -> str:
        from benchwatch.steps.collect import collect

        self.complete(collect(run, self.access(run)))
        return run.folder


class CopyArtifactsOperator(BaseOperator):
    """Copies a folder or `gs://` prefix to another: in parallel, checksummed, and with secrets masked.

    It returns the URLs of the copies. Folders are relative to the DAG's file.

    :param source: The folder or prefix to copy. The task fails if it holds no files.
    :param destination: The folder or prefix to copy to. Other files that are already there are kept.
    :param include_bulk: Whether to also copy checkpoints, large profiles and files above 1 GiB.
    """

    template_fields: Sequence[str] = ("source", "destination")

    def __init__(self, *, source: str, destination: str, include_bulk: bool = False, **kwargs: Any) -> None:
        super().__init__(**with_retries(kwargs))
        self.source, self.destination, self.include_bulk = source, destination, include_bulk

    def execute(self, context: Context) -> list[str]:
        from benchwatch.artifacts import open_store
        from benchwatch.artifacts.transfer import copy_files
        from benchwatch.model.secrets import Scrubber

        folder = dag_file_of(context).parent
        with no_retry_after_final_errors():
            source, target = (
                open_store(place if "://" in str(place) else str(folder / place))
                for place in (self.source, self.destination)
            )
            files = copy_files(source, target, Scrubber(), bulk=self.include_bulk)
            if not files:
                raise InputError(f"There are no files under {source.url}")
        for file in files:
            if file.left_because:
                self.log.warning("%s was not copied: %s", file.url, file.left_because)
        return [file.url for file in files if not file.left_because]
