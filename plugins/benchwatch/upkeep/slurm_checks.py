"""Checks that a Slurm cluster can be reached and would accept a job, without submitting one."""

from benchwatch.clusters.access import access_outside_airflow
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.queue import live_jobs
from benchwatch.model.errors import BenchwatchError, InputError
from benchwatch.model.site import SlurmCluster
from benchwatch.upkeep.findings import Finding

_HAS_PYXIS = '[[ $(srun --help) == *--container-image* ]] || { echo "srun has no --container-image" >&2; exit 1; }'


async def check_slurm(name: str, cluster: SlurmCluster) -> list[Finding]:
    reached = Finding(check="cluster", subject=name)
    try:
        login = Login(access_outside_airflow(name, cluster).ssh)
    except InputError:
        return [reached.warning("only Airflow can reach it, so it was not checked", "Give the cluster an `ssh` entry.")]
    try:
        await live_jobs(login)
    except BenchwatchError as error:
        return [
            reached.problem(
                error, "Check that `ssh` logs in without a prompt, and that a login shell there finds squeue."
            )
        ]

    async def tried(finding: Finding, fix: str, script: str, *arguments: str) -> Finding:
        try:
            await login.run("trying it", script, *arguments)
        except BenchwatchError as error:
            return finding.problem(error, fix)
        return finding

    named = {"account": cluster.account, "partition": cluster.partition}
    options = [*(f"--{key}={value}" for key, value in named.items() if value), *(f"--{o}" for o in cluster.slurm_args)]
    findings = [
        reached,
        await tried(
            Finding(check="rights", subject=f"{name}, workdir {cluster.workdir}"),
            "Name a `workdir` that this user may write, and that the compute nodes see too.",
            'mkdir -p "$1"; rm "$(mktemp "$1/doctor.XXXXXX")"',
            cluster.workdir,
        ),
        await tried(
            Finding(check="queue", subject=f"{cluster.partition or 'the default partition'} on {name}"),
            "Correct the cluster's `account`, `partition` or `slurm_args`.",
            'sbatch --test-only --time=1 "$@" --wrap=true',
            *options,
        ),
    ]
    if cluster.containers:
        fix = "Ask the cluster's owner to install pyxis, or set `containers: false`."
        findings.append(await tried(Finding(check="program", subject=f"pyxis on {name}"), fix, _HAS_PYXIS))
    return findings
