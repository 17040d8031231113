"""What a checkpoint keeps of the order of its past builds, so that it can tell whether new rows all come after them."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchwatch.judging.builds import are_versions, build_names, in_image_order
from benchwatch.judging.history import RECENT_BUILDS, History, ReplayNeededError
from benchwatch.model.row import Row


@dataclass
class PastOrder:
    build_hashes: str
    """A hash of each name of the past's builds. A false match only costs a replay."""
    past_has_versions: bool
    is_by_version: bool

    def builds_after(self, anchor: list[Row], rows: Sequence[Row], new: Sequence[Row]) -> list[list[Row]]:
        """Order the `rows`, which include the `new` ones, as a replay would, or raise if that cannot be known.

        `anchor` holds the rows of the past's last build. It is empty if there is no past.
        """
        ordered = sorted([*anchor, *rows], key=lambda row: row.recording_order)
        builds = in_image_order(ordered, by_version=self.past_has_versions)
        if not anchor:
            return builds
        if (
            builds[0] != anchor
            or len(builds) <= RECENT_BUILDS
            or self.is_by_version != (self.past_has_versions and are_versions(builds))
            or any(name in self.build_hashes for name in _hashes(new))
        ):
            raise ReplayNeededError
        return builds[1:]


def past_order(history: History, leaving: Sequence[list[Row]], earlier: PastOrder | None) -> PastOrder:
    """Return the order's summary once the history's first builds, `leaving`, have joined the `earlier` past."""
    has_versions, anchor = earlier is None or earlier.past_has_versions, history.past.landmarks[-1:]
    hashes = _hashes(row for build in leaving for row in build)
    return PastOrder(
        build_hashes=(earlier.build_hashes if earlier else "") + "".join(hashes),
        past_has_versions=has_versions and (not leaving or are_versions([*anchor, *leaving])),
        is_by_version=has_versions and are_versions([*anchor, *history.builds]),
    )


def _hashes(rows: Iterable[Row]) -> list[str]:
    return sorted({f"{zlib.crc32(name.encode()):08x}" for row in rows for name in build_names(row)})
