"""Decides which evicted runs are tried again, for the commands and the DAGs alike."""

from collections.abc import Collection, Iterable

from benchwatch.model.row import Row


def evictions_to_retry(rows: Iterable[Row], already_retried: Collection[str] = ()) -> dict[str, str | None]:
    """Return the ids of the runs that get another try, each with the reason for its eviction.

    An eviction is not the image's fault, so the run is repeated under the same id and its rows are replaced.
    It is repeated only once, because a cluster that keeps evicting it would use up GPU-hours without end.
    """
    reasons: dict[str, str | None] = {}
    for row in rows:
        if row.evicted and row.run_id not in already_retried:
            reasons.setdefault(row.run_id, row.reason)
    return reasons
