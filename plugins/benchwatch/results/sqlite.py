"""A result store in a SQLite file, for one host. This module opens the file; `sqlite_session` has the SQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from benchwatch.model.errors import ServiceError
from benchwatch.model.row import SCHEMA_VERSION
from benchwatch.results.migrations import known_version
from benchwatch.results.sqlite_session import SqliteSession
from benchwatch.results.store import Reading, ResultStore, T

_LOCK_TIMEOUT_S = 60
_MIGRATION_TIMEOUT_S = 1800
_UNLOCKED_ATTEMPTS = 5


class SqliteResults(ResultStore):
    def __init__(self, location: str) -> None:
        self.file = Path(location)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise ServiceError(f"The result store {self.file} cannot be used: {error}") from error

    def _connect(self, options: str) -> "closing[sqlite3.Connection]":
        address = f"{self.file.absolute().as_uri()}?{options}"
        return closing(sqlite3.connect(address, uri=True, timeout=_LOCK_TIMEOUT_S, isolation_level=None))

    @contextmanager
    def _writing(self) -> Iterator[SqliteSession]:
        with self._explained():
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with self._connect("mode=rwc") as database:
                session = SqliteSession(database, self.file)
                is_old = known_version(session) < SCHEMA_VERSION
                with suppress(sqlite3.OperationalError):  # Another writer is setting it.
                    database.execute("PRAGMA journal_mode = WAL")  # Runs can then write while a judge reads.
                if is_old:  # Another process may be migrating a large store.
                    database.execute(f"PRAGMA busy_timeout = {_MIGRATION_TIMEOUT_S * 1000}")
                database.execute("BEGIN IMMEDIATE")
                yield session
                database.execute("COMMIT")

    def _read(self, reading: Reading[T]) -> Iterator[T]:
        with self._explained():
            if not self.file.exists():
                return
            for _ in range(_UNLOCKED_ATTEMPTS):
                # Unlike "ro", this mode removes the -wal and -shm files afterwards. It opens a read-only file too.
                with self._connect("mode=rw") as database:
                    if _begin_reading(database):
                        yield from reading(SqliteSession(database, self.file))
                        return
                if (found := self._read_unlocked(reading)) is not None:
                    yield from found
                    return
        raise ServiceError(
            f"The result store {self.file} is in a read-only folder, and kept changing while it was read. "
            "Try again, or read it where its folder is writable."
        )

    def _read_unlocked(self, reading: Reading[T]) -> list[T] | None:
        """Read where SQLite cannot create the file that holds its locks. Return None if the store changed meanwhile.

        A read-only mount can still be written through another mount, so nothing is passed on until it is known that
        no writer interfered.
        """
        before = self._file_states()
        # An immutable database ignores the commits in its -wal file. With exclusive locking, and a file system layer
        # that takes no locks, SQLite reads that file and keeps its index in memory.
        options = "mode=ro&vfs=unix-none" if before[1] else "immutable=1"
        try:
            with self._connect(options) as database:
                database.execute("PRAGMA locking_mode = EXCLUSIVE")
                found = list(reading(SqliteSession(database, self.file)))
        except (sqlite3.Error, ServiceError):
            if self._file_states() == before:
                raise
            return None
        return found if self._file_states() == before else None

    def _file_states(self) -> list[tuple[int, int, int] | None]:
        file = self.file.resolve()
        return [_state_of(file), _state_of(Path(f"{file}-wal"))]


def _begin_reading(database: sqlite3.Connection) -> bool:
    """Take a snapshot for all the queries of one read. Return False if the folder is read-only and prevents that."""
    try:
        database.execute("BEGIN")
        database.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname in ("SQLITE_CANTOPEN", "SQLITE_READONLY_DIRECTORY", "SQLITE_READONLY_CANTINIT"):
            return False
        raise
    return True


def _state_of(file: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
