"""Whether the image or the cluster caused a slowdown, and how that is known."""

from collections.abc import Sequence
from typing import NamedTuple

from benchwatch.model.incident import Cause
from benchwatch.model.row import Row

SLOW_CONTROLS = 2
"""One slow control may have had a slow node."""


class Attribution(NamedTuple):
    cause: Cause
    evidence: str
    is_certain: bool = True
    """If it is not, a control can overrule it."""


UNCONFIRMED = Attribution("unconfirmed", "cause unconfirmed", is_certain=False)


def from_outcomes(fast: int, slow: int) -> Attribution | None:
    """Return what so many fast and slow controls show, if anything."""
    if fast:
        return Attribution("image", "a control run of an earlier image was good")
    return Attribution("cluster", "control runs of an earlier image were as bad") if slow >= SLOW_CONTROLS else None


def from_controls(night: Sequence[Row]) -> Attribution | None:
    """Return what the controls that were run for a night's runs have shown, if anything."""
    fast, slow = ({each for row in night for each in getattr(row, name)} for name in ("fast_controls", "slow_controls"))
    return from_outcomes(len(fast), len(slow))


def from_rows(before: Row, after: Row) -> Attribution | None:
    """Return what the runs on the two sides of a step show by themselves."""
    if before.cluster and after.cluster and before.cluster != after.cluster:
        return Attribution("cluster", f"the recipe moved there from '{before.cluster}'", is_certain=False)
    if after.image_digest and before.image_digest == after.image_digest:
        return Attribution("cluster", "the same digest was faster before")
    return None


def from_nodes(slow: Sequence[Row], fast: Sequence[Row]) -> Attribution | None:
    """Runs that are slow now and then are a node's fault if they all used it, and no fast run did."""
    shared = set.intersection(*(set(row.node_names) for row in slow)) if slow else set()
    if nodes := shared.difference(*(row.node_names for row in fast)):
        return Attribution("cluster", f"only the runs on {', '.join(sorted(nodes))} were slow")
    return None
