"""Unpacks the archives in which a workload's files leave a cluster."""

import gzip
import tarfile
import zlib
from pathlib import Path
from typing import IO

from benchwatch.model.errors import ServiceError
from benchwatch.model.files import stays_inside


def unpack(archive: IO[bytes], target: Path, what: str) -> None:
    """Extract only plain files, and none outside `target`, since the workload chose their names."""
    try:
        with gzip.GzipFile(fileobj=archive, mode="rb") as plain, tarfile.open(fileobj=plain, mode="r|") as tar:
            tar.extractall(target, filter=_plain_file)
            plain.read()  # gzip verifies its checksum only at the very end.
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise ServiceError(f"The copy of {what} is damaged: {error}") from None


def _plain_file(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
    is_wanted = member.isfile() and stays_inside(member.name.removeprefix("./"))
    return tarfile.data_filter(member, target) if is_wanted else None
