import sqlite3

import pytest

from benchwatch.results import open_results


@pytest.fixture(params=["sqlite", "bigquery"])
def store(request, tmp_path):
    location = request.getfixturevalue("dataset") if request.param == "bigquery" else str(tmp_path / "new/results.db")
    return open_results(location)


@pytest.fixture
def sqlite(tmp_path):
    """For what the back ends share, since the emulator takes seconds for each test."""
    return open_results(str(tmp_path / "results.db"))


@pytest.fixture
def statements(monkeypatch):
    """A list that gains each statement which reads or writes a table, in either back end."""
    from google.cloud.bigquery import Client

    made = []

    class Recording(sqlite3.Connection):
        def execute(self, statement, *given):
            if statement.startswith(("SELECT", "INSERT", "UPDATE", "DELETE")):
                made.append(statement)
            return super().execute(statement, *given)

        def executemany(self, statement, *given):
            made.append(statement)
            return super().executemany(statement, *given)

    connect, query = sqlite3.connect, Client.query
    monkeypatch.setattr(sqlite3, "connect", lambda *given, **keys: connect(*given, **keys, factory=Recording))
    monkeypatch.setattr(Client, "query", lambda client, sql, **keys: made.append(sql) or query(client, sql, **keys))
    return made
