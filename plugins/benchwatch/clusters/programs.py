"""Runs programs such as `helm` and `ssh` without a shell, and kills them at a time limit or when cancelled."""

import asyncio
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from benchwatch.model.errors import InputError, ServiceError


class MissingProgramError(InputError):
    pass


async def run_program(
    arguments: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    limit_s: float = 330,
    action: str | None = None,
) -> str:
    """Return the program's output, unless it goes to `stdout`. Errors omit the arguments, which may hold secrets."""
    if not shutil.which(arguments[0]):
        raise MissingProgramError(f"`{arguments[0]}` is not on PATH. Install it where benchwatch runs.")
    action = action or f"{Path(arguments[0]).name} {arguments[1]}"
    # The program gets its own session, so that a second Ctrl-C cannot stop the `helm uninstall` that the first began.
    process = await asyncio.create_subprocess_exec(
        *arguments,
        env={**os.environ, **(env or {})},
        stdin=asyncio.subprocess.PIPE,
        stdout=stdout or asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(limit_s):
            output, errors = await process.communicate(stdin)
    except TimeoutError:
        raise ServiceError(f"{action} did not finish within {limit_s:g} s") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        raise ServiceError(f"{action} failed: {errors.decode(errors='replace').strip()[-2000:]}")
    return (output or b"").decode(errors="replace")
