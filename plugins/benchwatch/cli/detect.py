"""`benchwatch detect`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchwatch.cli.options import AsJson

if TYPE_CHECKING:
    from benchwatch.analysis.replay import Series

_MAX_BYTES = 512 * 2**20


def detect(
    file: Annotated[Path, Argument(metavar="SERIES.jsonl", help="A line a series: {id, values, reruns}.")],
    reruns: Annotated[bool, Option("--reruns", help="Read a suspect night's second value.")] = False,
    min_change: Annotated[str | None, Option(metavar="SHARE", help="As a recipe's judge.min_change.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay the nightly verdict over histories, and print {id, changes, alarms, reruns} for each."""
    from benchwatch.analysis.replay import replay
    from benchwatch.model.recipe import Judge
    from benchwatch.model.validation import validated

    least = validated(Judge, {"min_change": min_change}, "benchwatch detect").min_change
    for series in list(_read(file)):
        print(json.dumps(replay(series, least, reruns=reruns)))


def _read(file: Path) -> Iterator["Series"]:
    from benchwatch.analysis.replay import Series
    from benchwatch.model.errors import InputError
    from benchwatch.model.validation import validated
    from benchwatch.recipes.documents import read_text

    for number, line in enumerate(read_text(file, _MAX_BYTES).split("\n"), 1):
        try:
            if line.strip():
                yield validated(Series, json.loads(line), f"{file}, line {number}")
        except ValueError as error:
            raise InputError(f"{file}, line {number} is not a series as one line of JSON: {error}") from None
