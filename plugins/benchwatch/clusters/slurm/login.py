"""Runs shell scripts where Slurm's commands are installed: on this machine, or on a login node."""

import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import IO

from benchwatch.clusters.programs import run_program
from benchwatch.clusters.ssh import Ssh

_OUTPUT_FOLLOWS = "benchwatch-output-follows"
# This is a login shell, since sites put Slurm on the PATH there. The script comes on standard input, where no other
# shell reads it and `ps` does not show it.
_REMOTE_SHELL = "bash -l -c 'exec bash -s'"
# These variables would hide jobs from a query, send a job to another cluster, or hand it Airflow's secrets.
# With several clusters named, scancel would end the job of that id on each.
_CLEAN_START = (
    'set -euo pipefail; unset "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SACCT_@}" "${!SINFO_@}" "${!AIRFLOW@}" '
    "SBATCH_CLUSTERS SBATCH_WAIT SBATCH_ARRAY_INX; "
    "case ${SLURM_CLUSTERS-} in *,* | [Aa][Ll][Ll]) unset SLURM_CLUSTERS; esac"
)


@dataclass(frozen=True)
class Login:
    ssh: Ssh | None = None

    async def run(self, action: str, script: str, *arguments: str, stdin: bytes = b"", limit_s: float = 120) -> str:
        """Run a bash script and return its output. Values go into `arguments`, never into the script."""
        async with self.streaming(action, script, *arguments, stdin=stdin, limit_s=limit_s) as output:
            return output.read().decode(errors="replace")

    @asynccontextmanager
    async def streaming(
        self, action: str, script: str, *arguments: str, stdin: bytes = b"", limit_s: float = 120
    ) -> AsyncIterator[IO[bytes]]:
        # In braces, nothing runs unless all of it has arrived, and what follows is left for the script to read.
        whole = f"{{ {_CLEAN_START}; set -- {shlex.join(arguments)}; echo; echo {_OUTPUT_FOLLOWS}\n{script}\nexit; }}\n"
        action += f" on {self.ssh}" if self.ssh else ""
        with tempfile.TemporaryFile() as output, self.ssh.command() if self.ssh else nullcontext() as ssh:
            command, env = ([*ssh[0], _REMOTE_SHELL], ssh[1]) if ssh else (["bash", "-s"], {})
            sent = whole.encode(errors="surrogateescape") + stdin
            await run_program(command, env=env, stdin=sent, stdout=output, limit_s=limit_s, action=action)
            output.seek(0)
            while output.readline() not in (f"{_OUTPUT_FOLLOWS}\n".encode(), b""):
                pass  # Skip what the site's login profile printed.
            yield output
