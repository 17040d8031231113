"""Copies files to and from a Slurm cluster, without a shared disk. Each transfer is one archive."""

import asyncio
import io
import os
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchwatch.clusters.archives import unpack
from benchwatch.clusters.slurm.login import Login

Uploads = Mapping[str, bytes | Path]
_TRANSFER_S = 1800


def packed(files: Uploads) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, source in files.items():
            content = source if isinstance(source, bytes) else source.read_bytes()
            if name.endswith(".sh") or content.startswith(b"#!"):
                content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")  # bash fails on a BOM or CRLF.
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(time.time())
            is_program = isinstance(source, Path) and os.access(source, os.X_OK)
            member.mode = 0o600 if isinstance(source, bytes) else 0o755 if is_program else 0o644
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


async def upload(login: Login, files: Uploads, folders: Sequence[str]) -> None:
    """Copy the files into each folder. Generated files may hold a token, so only their owner can read them."""
    script = """
        archive=$(mktemp); trap 'rm -f "$archive"' EXIT; cat >"$archive"
        for folder; do mkdir -p "$folder" && (cd "$folder" && tar --no-same-owner -xmzf "$archive") || exit; done"""
    await login.run("the upload", script, *folders, stdin=packed(files), limit_s=_TRANSFER_S)


async def sizes(login: Login, folder: str, depth: int = 1000) -> dict[str, int]:
    """Of every regular file; none if the folder does not exist."""
    script = r"""[[ ! -d $1 ]] || find "$1/" -maxdepth "$2" -type f -printf '%s %P\0'"""
    listed = await login.run(f"listing {folder}", script, folder, str(depth))
    return {path: int(size) for size, _, path in (each.partition(" ") for each in listed.split("\0")[:-1])}


async def download(login: Login, folder: str, paths: Sequence[str], target: Path) -> None:
    """Copy files from a folder of the cluster into `target`. gzip's checksum verifies the copy."""
    if not paths:
        return
    # tar exits 1 for a log that grew while it was read.
    script = 'cd "$1"; tar --null --hard-dereference --no-recursion -czf - -T - || [[ $? == 1 ]]'
    names = "".join(f"./{path}\0" for path in paths).encode()
    async with login.streaming(f"fetching {folder}", script, folder, stdin=names, limit_s=_TRANSFER_S) as archive:
        await asyncio.to_thread(unpack, archive, target, folder)


async def remove(login: Login, folder: str) -> None:
    await login.run(f"removing {folder}", 'rm -rf -- "$1"', folder, limit_s=_TRANSFER_S)
