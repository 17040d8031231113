"""Submits a job's chain on hold, and fills its log folders."""

from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from benchwatch.clusters.slurm.chain import Submission, submit_on_hold
from benchwatch.clusters.slurm.files import Uploads, upload
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.queue import Member
from benchwatch.launchers.slurm.job import Job
from benchwatch.launchers.slurm.script import SCRIPT, script_of
from benchwatch.launchers.slurm.uploads import below


def engine_files(job: Job) -> dict[str, Path]:
    return below(job.engine.folder, [job.engine.folder], "scripts") if job.slurm.roles else {}


async def submit(
    login: Login, job: Job, folder: str, files: Uploads, members: list[Member], options: Sequence[str] = ()
) -> None:
    script, files = script_of(job), {**files, **engine_files(job)}
    submission = Submission(script, folder, job.log_folder, job.slurm.retries, job.dependency, options)
    await submit_on_hold(login, submission, members)
    own = {SCRIPT: script.encode(), "state/chain": "".join(f"{member.id}\n" for member in members).encode()}
    await upload(login, {**files, **own}, [member.log_folder for member in members])


def how_to_follow(login: Login, members: Sequence[Member]) -> list[str]:
    def there(command: str) -> str:
        if not login.ssh:
            return command
        port = f"-p {login.ssh.port} " if login.ssh.port else ""
        return f"ssh {port}{quote(str(login.ssh))} {quote(command)}"

    first, retries = members[0], ", ".join(member.id for member in members[1:])
    return [
        f"Submitted job {first.id}" + (f", with the retries {retries}" if retries else ""),
        f"Logs: {first.log_folder}" + (", and beside it for each retry" if retries else ""),
        f"To follow it: {there(f'tail -F {quote(first.log_folder)}/log.{{out,err}}')}",
        f"To cancel it: {there('scancel ' + ' '.join(member.id for member in reversed(members)))}",
    ]
