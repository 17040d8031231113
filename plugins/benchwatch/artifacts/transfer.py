"""Copies files between stores in parallel. It verifies checksums, masks secrets and skips bulky files."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from benchwatch.artifacts.store import Entry, Source, Store, in_parallel, sha256_of
from benchwatch.model.files import bulk_kind, stays_inside
from benchwatch.model.run_state import CopiedFile
from benchwatch.model.secrets import Scrubber

MAX_PROFILE_BYTES = 32 * 2**20
MAX_FILE_BYTES = 2**30
MAX_TOTAL_BYTES = 2 * 2**30
_BLOCK_BYTES = 4 * 2**20
# Cloud Storage refuses names with these. A byte that is not UTF-8 shows as a surrogate locally, and as U+FFFD remotely.
_NOT_IN_A_NAME = re.compile(r"[\r\n\udc80-\udcff\ufffd]")


def _fault_in_name(path: str) -> str | None:
    if not stays_inside(path):
        return "its name leads out of the folder"
    return "its name is not one line of UTF-8" if _NOT_IN_A_NAME.search(path) else None


def with_reasons_to_leave(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str | None]]:
    """Yield each entry with the reason not to copy it, or with None if it should be copied.

    The smallest come first, so that a checkpoint with an unusual name cannot use up the size limit before the metrics.
    """
    total = 0
    for entry in sorted(entries, key=lambda entry: (entry.size, entry.path)):
        kind = bulk_kind(entry.path)
        if fault := _fault_in_name(entry.path):
            yield entry, fault
        elif kind == "checkpoint" or (kind == "profile" and entry.size > MAX_PROFILE_BYTES):
            yield entry, f"it is a {kind}"
        elif entry.size > MAX_FILE_BYTES or total + entry.size > MAX_TOTAL_BYTES:
            yield entry, "it is too large"
        else:
            total += entry.size
            yield entry, None


def copy_files(source: Source, target: Store, scrubber: Scrubber, *, bulk: bool = False) -> list[CopiedFile]:
    """Copy the source's files with their secrets masked, and return a record of each, including the skipped ones.

    With `bulk`, checkpoints and large files are copied too. Copying a store onto itself rewrites only the files that
    held a secret.
    """
    in_place = source.url == target.url

    def copy(item: tuple[Entry, str | None]) -> CopiedFile:
        (path, size), reason = item
        if reason and (not bulk or _fault_in_name(path)):
            path = path.encode(errors="replace").decode()
            return CopiedFile(path=path, size=size, left_because=reason, url=f"{source.url}/{path}")
        with tempfile.TemporaryDirectory(prefix="benchwatch-") as scratch:
            file = Path(scratch, "original")
            source.download(path, file)
            clean = scrubbed(file, scrubber)
            if clean != file or not in_place:
                target.upload(clean, path)
            url = f"{target.url}/{path}"
            return CopiedFile(path=path, size=clean.stat().st_size, sha256=sha256_of(clean), url=url)

    return sorted(in_parallel(copy, with_reasons_to_leave(source.entries())), key=lambda file: file.path)


def scrubbed(file: Path, scrubber: Scrubber) -> Path:
    """Return a copy of `file`, beside it, with its secrets masked. Return `file` itself if it is binary or has none."""
    clean = file.with_name(f"{file.name}.clean")
    with file.open("rb") as original, clean.open("wb") as copy:
        # Changing a byte would break the checksums inside an event file or an archive.
        is_binary = b"\0" in original.peek(64)[:64]
        return clean if not is_binary and scrub_stream(original, copy, scrubber) else file


def scrub_stream(source: IO[bytes], target: IO[bytes], scrubber: Scrubber) -> bool:
    """Copy `source` to `target` with its secrets masked, and return whether there were any."""
    changed = False
    while block := source.read(_BLOCK_BYTES):
        block += source.readline(_BLOCK_BYTES)
        clean = scrubber.raw(block)
        changed |= clean != block
        target.write(clean)
    return changed
