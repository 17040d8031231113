"""Which of a cluster's nodes can take a job, now or once they are free."""

import re

from benchwatch.clusters.slurm.login import Login

_LIST = "sinfo --noheader --Node --format='%N %a %t' ${1:+--partition=\"$1\"}"
# These marks are of power saving and of planned work: a cloud's nodes are off while they idle. The others say that a
# node does not answer, is in maintenance or reboots.
_USABLE = re.compile(r"^(\S+) up (?:idle|alloc|mix|comp|plnd)[~#%!+-]?$", re.MULTILINE)


async def usable_nodes(login: Login, partition: str | None) -> set[str]:
    return set(_USABLE.findall(await login.run("sinfo", _LIST, partition or "")))
