"""Brings a chart to this machine, and digests what it would launch."""

import hashlib
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import yaml

from benchwatch.clusters.programs import run_program
from benchwatch.model.errors import InputError
from benchwatch.model.files import files_under
from benchwatch.model.names import digest
from benchwatch.model.recipe import Helm


def is_remote(helm: Helm) -> bool:
    return bool(helm.repo) or not Path(helm.chart).is_absolute()


async def fetch_chart(helm: Helm, scratch: Path) -> Path:
    """A folder or an archive."""
    if not is_remote(helm):
        return Path(helm.chart)
    folder = scratch / "chart"
    folder.mkdir()
    options = [f"--{name}={value}" for name, value in (("repo", helm.repo), ("version", helm.version)) if value]
    await run_program(["helm", "pull", *options, f"--destination={folder}", "--", helm.chart])
    return next(folder.iterdir())


def _files(chart: Path) -> Iterator[tuple[str, bytes]]:
    if chart.is_dir():
        for file in files_under(chart, links=True):
            yield file.relative_to(chart).as_posix(), file.read_bytes()
        return
    try:
        with tarfile.open(chart) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name.partition("/")[2], content.read()
    except tarfile.TarError:
        raise InputError(f"{chart} is neither a chart's folder nor its archive") from None


def chart_version(chart: Path) -> str:
    description = next(content for name, content in _files(chart) if name == "Chart.yaml")
    return str(yaml.load(description, yaml.BaseLoader)["version"])


def chart_digest(chart: Path) -> str:
    """A new version number, README or line ending changes nothing that runs."""

    def matters(path: PurePosixPath) -> bool:
        is_hidden = any(part.startswith(".") for part in path.parts)
        return not is_hidden and path.suffix != ".md" and path.name not in ("Chart.yaml", "Chart.lock", "NOTES.txt")

    return digest(
        {
            name: hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
            for name, content in _files(chart)
            if matters(PurePosixPath(name))
        }
    )
