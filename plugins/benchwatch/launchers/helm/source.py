"""Brings a git repository's files to this machine. Each commit is fetched once, into the user's cache."""

import asyncio
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from benchwatch.clusters.programs import run_program
from benchwatch.model.errors import InputError, ServiceError
from benchwatch.model.helm import GitSource, Helm
from benchwatch.model.secrets import Scrubber

_KEPT_S = 7 * 86400
_GIT = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
# A plan runs in one loop, so all of its recipes get one commit from one fetch.
_fetches: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[GitSource, asyncio.Task[Path]]] = WeakKeyDictionary()


async def with_local_paths(helm: Helm) -> Helm:
    """Return the settings with paths on this machine, and with their git source, if any, pinned to a commit."""
    if helm.source is None:
        return helm
    fetches = _fetches.setdefault(asyncio.get_running_loop(), {})
    if helm.source not in fetches:
        fetches[helm.source] = asyncio.create_task(_checkout(helm.source))
    try:
        root = await fetches[helm.source]
    except BaseException:
        fetches.pop(helm.source, None)
        raise

    def local(path: str | None) -> str | None:
        if path is None or Path(path).is_absolute():
            return path
        found = (root / path).resolve()
        if not found.is_relative_to(root) or not found.exists():
            raise InputError(f"launch.helm.source has no {path} at commit {root.name[:12]}")
        return str(found)

    paths = {key: local(getattr(helm, key)) for key in ("chart", "config", "launcher")}
    return helm.model_copy(
        update={
            **paths,
            "source": helm.source.model_copy(update={"ref": root.name}),
            "values": [local(path) for path in helm.values],
            "set_file": {key: local(path) for key, path in helm.set_file.items()},
        }
    )


def _cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "benchwatch/sources")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder.resolve()


async def _checkout(source: GitSource) -> Path:
    try:
        cache = _cache()
        is_known = re.fullmatch(r"[0-9a-f]{40}", source.ref) and (cache / source.ref).is_dir()
        folder = cache / source.ref if is_known else await _fetch(source, cache)
        os.utime(folder)
        await asyncio.to_thread(_remove_unused, cache)
    except (ServiceError, OSError) as error:
        is_short = re.fullmatch(r"[0-9a-f]{7,39}", source.ref)
        hint = " A commit must be written in full." if is_short else ""
        raise ServiceError(Scrubber().text(f"{source.ref} of {source.git} cannot be fetched: {error}{hint}")) from None
    return folder


async def _fetch(source: GitSource, cache: Path) -> Path:
    with tempfile.TemporaryDirectory(dir=cache, prefix="fetching-") as scratch:
        files = Path(scratch, "files")
        files.mkdir()  # noqa: ASYNC240
        env = {**_GIT, "GIT_DIR": f"{scratch}/git", "GIT_WORK_TREE": str(files), "GIT_INDEX_FILE": f"{scratch}/index"}
        await run_program(["git", "init", "--quiet"], env=env)
        await run_program(["git", "fetch", "--quiet", "--depth=1", "--", source.git, source.ref], env=env)
        commit = (await run_program(["git", "rev-parse", "FETCH_HEAD^{commit}"], env=env)).strip()
        if not (cache / commit).is_dir():
            await run_program(["git", "read-tree", "--reset", "-u", commit], env=env)
            with suppress(OSError):  # Another process was quicker.
                files.rename(cache / commit)  # noqa: ASYNC240
    return cache / commit


def _remove_unused(cache: Path) -> None:
    for folder in cache.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _KEPT_S:
                shutil.rmtree(folder)
