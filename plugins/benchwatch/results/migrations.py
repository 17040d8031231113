"""Brings a store to the current schema version, and refuses one that a newer benchwatch has written.

A migration only adds to the store, so that workers on the previous release go on working. It must be safe to repeat
and to run in two processes at once, because BigQuery cannot put it into a transaction.
"""

from collections.abc import Callable

from benchwatch.model.row import SCHEMA_VERSION
from benchwatch.results.query import Query
from benchwatch.results.schema import ROW_TABLES, TABLES
from benchwatch.results.session import Session, UnreadableStoreError


def _add_measurements(session: Session) -> None:
    for table in TABLES:
        session.ensure(table)
    session.fill_measurements(Query())


MIGRATIONS: dict[int, Callable[[Session], None]] = {2: _add_measurements}
"""Each migration, under the schema version that it leads to."""


def known_version(session: Session) -> int:
    """Return the store's schema version, or raise if it is newer than this benchwatch."""
    version = session.version()
    if version > SCHEMA_VERSION:
        raise UnreadableStoreError(
            f"The result store {session.location} has schema version {version}, but this benchwatch knows only "
            f"versions up to {SCHEMA_VERSION}, so upgrade benchwatch to use it."
        )
    return version


def migrate(session: Session) -> None:
    """Create the store, or run the migrations that it has not had, in order."""
    version = known_version(session)
    if version == SCHEMA_VERSION:
        return
    if version == 0 and not any(session.columns(table) for table in ROW_TABLES):
        for table in session.first_tables:
            session.ensure(table)
        session.set_version(SCHEMA_VERSION)
        return
    session.back_up()
    for number in sorted(number for number in MIGRATIONS if number > version):
        MIGRATIONS[number](session)
        session.set_version(number)
