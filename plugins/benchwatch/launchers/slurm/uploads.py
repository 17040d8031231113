"""Finds the files to upload with a job. They go into its log folder, so a later edit cannot change a queued job."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchwatch.model.errors import InputError
from benchwatch.model.files import files_under

MAX_BYTES = 100 * 2**20


class Files(NamedTuple):
    by_name: dict[str, Path]
    folder: str
    """The path of the recipe's own folder among the uploaded files."""


def below(root: Path, paths: Iterable[Path], prefix: str) -> dict[str, Path]:
    """Return the files at those paths by their uploaded names, without a folder's hidden files and Python's caches."""

    def files_of(path: Path) -> Iterator[Path]:
        for file in files_under(path, links=True) if path.is_dir() else [path]:
            if not any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts):
                yield file

    files = {f"{prefix}/{file.relative_to(root)}": file for path in paths for file in files_of(path)}
    if (size := sum(file.stat().st_size for file in files.values())) > MAX_BYTES:
        raise InputError(
            f"{size >> 20} MiB under {root} would be uploaded for each run, which is more than {MAX_BYTES >> 20}. "
            "Keep large files on the cluster, and name them by their paths there."
        )
    return files


def files_for(command: Sequence[str], listed: Sequence[str], recipe_folder: str) -> Files:
    """Return the listed files, and those that the command names by a relative path, laid out so that the path holds."""
    home = Path(recipe_folder).resolve()
    words = [word for each in command for word in (each, each.partition("=")[2]) if not word.startswith("/")]
    named = [os.path.normpath(home / word) for word in words if os.path.isfile(home / word)]  # noqa: PTH113 - never raises
    root = Path(os.path.commonpath([home, *named, *listed]))
    return Files(below(root, map(Path, [*named, *listed]), "files"), str("files" / home.relative_to(root)))
