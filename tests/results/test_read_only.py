"""A SQLite store on a real read-only mount, which each command gets in a mount namespace of its own."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchwatch.results import open_results
from tests.compatibility.released import Released
from tests.support.project import BENCHWATCH
from tests.support.rows import row

MOUNT = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && test ! -w "$0" && exec "$@"'
# This reader stops in the middle of its first attempt, until a line arrives.
PAUSING_READER = """
import sys
from benchwatch.results import open_results, reading

validated, pauses = reading._validated, [input]
reading._validated = lambda *given: (pauses and pauses.pop()("paused\\n"), validated(*given))[1]
print({each.comment for each in open_results(sys.argv[1]).read()})
"""


@pytest.fixture
def read_only(tmp_path):
    """Return a function that makes a command see the given folder as read-only."""

    def command(folder, *words):
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, str(folder), *map(str, words)]

    if not shutil.which("unshare") or subprocess.run(command(tmp_path, "true"), capture_output=True).returncode:
        pytest.skip("This user may not make a read-only mount with `unshare`.")
    return command


@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")], ids=["alone", "wal", "wal and shm"])
def test_results_and_report_see_every_commit(tmp_path, read_only, left):
    released = Released(tmp_path / "pröject? #1 100%")
    file = Path(released.results)
    with closing(sqlite3.connect(file, isolation_level=None)) as worker:
        worker.execute("UPDATE results SET comment = 'the last commit'")
        # A writer that is killed, or a snapshot of its disk, leaves that commit in the -wal file.
        snapshot = {path: path.read_bytes() for path in (Path(f"{file}{suffix}") for suffix in ("", *left)) if left}
    for path, content in snapshot.items():
        path.write_bytes(content)

    def benchwatch(*words):
        return subprocess.check_output(read_only(released.folder, BENCHWATCH, *words, "--site", released.site_file))

    rows = json.loads(benchwatch("results", "--published", "--json"))
    assert [each["comment"] for each in rows] == ["the last commit"] * 33
    benchwatch("report", "--out", tmp_path / "report.html", "--days", 4000)
    assert "pretrain" in (tmp_path / "report.html").read_text()


def test_a_read_that_a_writer_disturbs_is_repeated(tmp_path, read_only):
    store = open_results(str(tmp_path / "results.db"))
    rows = [row(comment="old" * 500) for _ in range(200)]
    store.write(rows)
    command = read_only(tmp_path, sys.executable, "-c", PAUSING_READER, store.file)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "paused\n"
        store.write([each.with_(comment="new") for each in rows])
        assert reader.communicate("\n")[0] == "{'new'}\n"
