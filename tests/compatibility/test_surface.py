"""Today's public surface holds all of each release's. docs/compatibility.md says what to do when this fails."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compatibility.outputs import observed_surface
from tests.compatibility.released import RELEASES
from tests.compatibility.surface import defined_surface


def snapshot(release):
    return json.loads((RELEASES[release] / "surface.json").read_text())


def fail_if_any(lines, heading):
    if lines:
        pytest.fail("\n".join([heading, *lines]), pytrace=False)


def vanished(pinned, today):
    return [f"{section}: {fact}" for section in pinned for fact in pinned[section] if fact not in today[section]]


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return defined_surface(tmp_path_factory.mktemp("surface"))


def test_all_that_the_release_defined_is_still_there(release, today):
    fail_if_any(vanished(snapshot(release)["defined"], today.offers), f"{release} offered these, and they are gone:")


def test_nothing_that_was_optional_or_absent_is_now_required(release, today):
    pinned = snapshot(release)["requires"]
    added = [f"{name}: {key}" for name in pinned for key in today.requires.get(name, ()) if key not in pinned[name]]
    fail_if_any(added, f"{release} did not require these:")


def test_every_field_and_file_that_the_release_printed_or_stored_is_still_there(release, tmp_path):
    gone = vanished(snapshot(release)["observed"], observed_surface(tmp_path, release))
    fail_if_any(gone, f"{release} printed or stored these, and they are gone:")


def test_a_log_format_that_was_written_for_the_release_is_still_found_and_read(tmp_path):
    log = tmp_path / "acme.log"
    log.write_text("".join(f"acme | step: {step} | time: 0.25 | loss: 2.5 | batch: 16\n" for step in range(30)))
    # It stands for a module that someone put into the package. A process of its own has found no formats yet.
    program = (
        "import sys, benchwatch.metrics.formats as formats; formats.__path__.append(sys.argv.pop()); "
        "from benchwatch.cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, "parse", log, "--json", Path(__file__).with_name("formats")]
    [run] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert (run["format"], run["global_batch_size"], run["metrics"]["step_time_s"]) == ("acme-stdout", 16, 0.25)
