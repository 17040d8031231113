"""A run's description and its steps' notes, in its folder of the artifact store."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from benchwatch.artifacts import open_store
from benchwatch.artifacts.store import Store
from benchwatch.model.errors import RunError, ServiceError, explain
from benchwatch.model.fields import Record
from benchwatch.model.run import Run
from benchwatch.model.run_state import Failure, Launched
from benchwatch.model.secrets import Scrubber, find_secrets

log = logging.getLogger(__name__)
Note = TypeVar("Note", bound=Record)


def scrubber_of(run: Run) -> Scrubber:
    return Scrubber(find_secrets([run.recipe.model_dump(mode="json"), run.objects]))


def publishable(run: Run) -> Run:
    """Without the secrets that its recipe or comment holds."""
    scrubber, described = scrubber_of(run), run.model_dump(mode="json")
    for section, key in (
        ("recipe", "launch"),
        ("recipe", "vars"),
        ("recipe", "description"),
        ("request", "comment"),
    ):
        described[section][key] = scrubber.data(described[section][key])
    described["objects"] = scrubber.data(described["objects"])
    if load := described["recipe"]["load"]:
        load |= scrubber.data({key: load[key] for key in ("extra_args", "env")})
    return Run.model_validate(described)


def _path(note: type[Record]) -> str:
    return "run.json" if note is Run else f"notes/{note.__name__.lower()}.json"


def read_note(folder: Store, note: type[Note]) -> Note | None:
    content = folder.read(_path(note))
    return note.model_validate_json(content) if content else None


class OvertakenError(RunError):
    pass


class RunState:
    def __init__(self, run: Run, only_for: Launched | None = None) -> None:
        """With `only_for`, it takes no note once the run has been launched anew."""
        self._run, self._only_for = run, only_for
        self.store = open_store(run.folder)
        self._failures = self.store.below("failures")

    def read(self, note: type[Note]) -> Note | None:
        return read_note(self.store, note)

    def check_not_overtaken(self) -> None:
        if self._only_for and self.read(Launched) != self._only_for:
            raise OvertakenError("the run was cleared and launched anew")

    def write(self, note: Record) -> None:
        self.check_not_overtaken()
        note = publishable(note) if isinstance(note, Run) else note
        self.store.write(_path(type(note)), note.model_dump_json(indent=2).encode())

    def delete(self, *notes: type[Record]) -> None:
        for note in notes:
            self.store.delete(_path(note))

    def description(self) -> Run:
        """In a hand-written DAG, the launch operator completes the description that the others were given."""
        stored = None if self._run.fingerprint_parts else self.read(Run)
        # The stored load is masked, and aiperf needs the real one.
        return stored.with_(request=self._run.request).with_recipe(load=self._run.recipe.load) if stored else self._run

    def description_if_readable(self) -> Run:
        """For what must work while the store is down."""
        with suppress(ServiceError):
            return self.description()
        return self._run

    def failures(self) -> dict[str, str]:
        """By step."""
        contents = {entry.path: self._failures.read(entry.path) for entry in self._failures.entries()}
        return {
            path.removesuffix(".json"): Failure.model_validate_json(content).reason
            for path, content in contents.items()
            if content
        }

    def forget_failures(self) -> None:
        self._failures.clear()

    def note_failure(self, step: str, reason: str) -> None:
        try:
            failure = Failure(reason=scrubber_of(self._run).text(reason))
            self._failures.write(f"{step}.json", failure.model_dump_json(indent=2).encode())
        except ServiceError as error:
            log.warning("The failure of %s could not be noted: %s", step, error)

    @contextmanager
    def noting_failure(self, step: str) -> Iterator[None]:
        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            was_stopped = isinstance(error, asyncio.CancelledError)
            self.note_failure(step, (str(error) or "it was stopped") if was_stopped else explain(error))
            raise

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """A failing step writes its reason first; a later try that succeeds takes it back."""
        with self.noting_failure(name):
            yield
        with suppress(ServiceError):
            self._failures.delete(f"{name}.json")
