"""A confirmed fall to a worse level. Values are scores (see `scales`), and nights are counted as in `tracker`."""

from dataclasses import dataclass, field

from benchwatch.analysis.intermittent import SlowRuns


@dataclass
class Drop:
    first: int
    confirmed: int
    reference: list[int]
    """The nights of the level that it fell from."""
    noise: float
    slow_runs: SlowRuns | None = None
    """It is set if only some of the runs are slow."""
    closed: int | None = None
    """The first night that is no longer part of it."""
    seen_closed: int | None = None
    """The night on which that became known."""
    followed: int | None = None
    """The first night of any later change."""
    lifts: dict[int, float] = field(default_factory=dict)
    """The sizes of older drops that ended while it lasted, by night. Each raises the level that it can return to."""
    is_accepted: bool = False
    is_explained: bool = False
    """Whether the cluster caused it, so that no further step can be more of the same."""

    def follow(self, night: int) -> None:
        self.followed = night if self.followed is None else min(night, self.followed)
