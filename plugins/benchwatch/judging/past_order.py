"""What a checkpoint keeps of the order of its builds, so that it can place a new one as a replay would."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchwatch.analysis.build_order import Clues, Highest, Order, highest_of
from benchwatch.judging.builds import arrival_of, build_names, by_build, clues_of, in_image_order
from benchwatch.judging.history import History, ReplayNeededError
from benchwatch.model.row import Row


@dataclass
class PastOrder:
    build_hashes: str
    """A hash of each name of the past's builds. A false match only costs a replay."""
    highest: Highest
    recent: list[str]
    """For each build after the past, in order, a hash of all that its place depends on."""
    last: Clues | None = None
    """The clues of the past's last build that has a result."""

    def builds_after(self, anchor: list[Row], rows: Sequence[Row], new: Sequence[Row]) -> list[list[Row]]:
        """Order the `rows`, which include the `new` ones, as a replay would, or raise if that cannot be known.

        `anchor` holds the rows of the past's last build. It is empty if there is no past.
        """
        rows = sorted(rows, key=lambda row: row.recording_order)
        if not anchor:
            return in_image_order(rows)
        builds = {_signature(build): build for build in sorted(by_build(rows), key=arrival_of)}
        if (
            any(row.image_list or row.campaign == "bisect" for row in new)
            or any(name in self.build_hashes for name in _hashes(new))
            or not builds.keys() >= set(self.recent)
        ):
            raise ReplayNeededError
        before = [(self.last, anchor)] if self.last else []
        kept = [builds.pop(signature) for signature in self.recent]
        order = Order([*before, *((clues_of(build), build) for build in kept)], self.highest)
        for build in builds.values():
            if order.insert(clues_of(build), build) <= len(before):
                raise ReplayNeededError
        return [build for _, build in order.placed[len(before) :]]


def past_order(history: History, leaving: Sequence[list[Row]], earlier: PastOrder | None) -> PastOrder:
    """Return the order's summary once the history's first builds, `leaving`, have joined the `earlier` past."""
    earlier, clues = earlier or PastOrder("", {}, []), [clues_of(build) for build in leaving]
    return PastOrder(
        build_hashes=earlier.build_hashes + "".join(_hashes(row for build in leaving for row in build)),
        highest=highest_of(clues, earlier.highest),
        last=next((each for each in reversed(clues) if each.has_a_say), earlier.last),
        recent=[_signature(build) for build in history.builds[len(leaving) :]],
    )


def _signature(build: list[Row]) -> str:
    recorded_at, _, run_id = arrival_of(build)
    return f"{run_id}/{zlib.crc32(repr((recorded_at.timestamp(), clues_of(build))).encode()):x}"


def _hashes(rows: Iterable[Row]) -> list[str]:
    return sorted({f"{zlib.crc32(name.encode()):08x}" for row in rows for name in build_names(row)})
