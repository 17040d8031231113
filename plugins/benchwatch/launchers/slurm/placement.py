"""Decides on which node each process of a Dynamo server runs. Nodes count from 0, in the allocation's order."""

import math
from typing import NamedTuple

from benchwatch.model.slurm import Topology


class Rank(NamedTuple):
    role: str
    worker: int
    rank: int
    node: int
    leader: int
    nodes: int
    """The number of nodes that this rank's worker has."""


class Placement(NamedTuple):
    ranks: list[Rank]
    head: int
    """The node that runs etcd and NATS."""
    frontends: list[int]
    nginx: int | None


def place(topology: Topology) -> Placement:
    ranks: list[Rank] = []
    for role in topology.roles:
        size = role.nodes // role.workers
        for worker in range(role.workers):
            leader = len(ranks)
            ranks += [Rank(role.name, worker, rank, leader + rank, leader, size) for rank in range(size)]
    if not topology.enable_multiple_frontends:
        return Placement(ranks, head=0, frontends=[0], nginx=None)
    return Placement(ranks, head=1, frontends=[1, *_spread(topology.num_additional_frontends, len(ranks))], nginx=0)


def _spread(count: int, nodes: int) -> range:
    """Return the further frontends' nodes: from node 2, at Dynamo's stride unless the last would be out of range."""
    stride = math.ceil((nodes - 2) / count) if count else 1
    if 2 + (count - 1) * stride >= nodes:
        stride -= 1
    return range(2, 2 + count * stride, stride)
