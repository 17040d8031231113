"""Operators that start a workload, and return once it is created."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchwatch.operators.base import RunOperator

if TYPE_CHECKING:
    from benchwatch.model.run import Run


class LaunchOperator(RunOperator):
    """Launches what the run's recipe says. A retry adopts the workload; a cleared task starts afresh."""

    step = "launch"

    def perform(self, run: Run) -> None:
        from benchwatch.steps.launch import launch

        self.complete(launch(run, self.access(run)))

    def completed(self, run: Run, launch: dict[str, Any], outputs: str | None) -> Run:
        """The run of a hand-written DAG, with the launch that only this operator knows."""
        from benchwatch.recipes.plain import with_launch
        from benchwatch.steps.journal import Journal
        from benchwatch.steps.prepare import prepare

        with Journal(run).noting_failure(self.step):
            return self.complete(prepare(with_launch(run, launch, outputs, self.task_id))).run


class HelmLaunchOperator(LaunchOperator):
    """Installs a chart as the run's release. Paths are relative to the DAG's file.

    :param chart: A folder, an archive, an `oci://` or `https://` URL, or a name in `repo`.
    :param repo: A chart repository's URL.
    :param version: A remote chart's version; else the newest.
    :param values: Values files, later ones outranking earlier ones.
    :param set: Values by key. Each keeps its type, so text stays text.
    :param set_file: Files whose contents become values, by key.
    :param outputs: Where else the workload writes: a folder, `gs://` or `pvc://` URL that holds the run's name.
    """

    template_fields: Sequence[str] = (
        "run",
        "chart",
        "repo",
        "version",
        "values",
        "set",
        "set_file",
        "outputs",
    )

    def __init__(
        self,
        *,
        chart: str,
        repo: str | None = None,
        version: str | None = None,
        values: str | Sequence[str] = (),
        set: dict[str, Any] | None = None,
        set_file: dict[str, str] | None = None,
        outputs: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.chart, self.repo, self.version = chart, repo, version
        self.values, self.set, self.set_file, self.outputs = values, set, set_file, outputs

    def perform(self, run: Run) -> None:
        helm = {key: getattr(self, key) for key in ("chart", "repo", "version", "values", "set", "set_file")}
        super().perform(self.completed(run, {"helm": helm}, self.outputs))


class CommandLaunchOperator(LaunchOperator):
    """Starts a process on a local cluster, in the DAG's folder.

    :param command: The program and its arguments. No shell reads them.
    :param env: Further environment variables.
    :param outputs: Where else the workload writes: a folder or `gs://` URL that holds the run's name.
    """

    template_fields: Sequence[str] = ("run", "command", "env", "outputs")

    def __init__(
        self,
        *,
        command: Sequence[Any],
        env: dict[str, Any] | None = None,
        outputs: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.command, self.env, self.outputs = command, env, outputs

    def perform(self, run: Run) -> None:
        super().perform(self.completed(run, {"command": self.command, "env": self.env}, self.outputs))
