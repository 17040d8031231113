"""CI's two runs, without and with the lab, run each test exactly once and allow no skip in the second."""

import os
import subprocess
import sys

from tests.support.project import ROOT

SUITE = """
import os, pytest

LAB = "TOY_LAB" in os.environ

def ran(name):
    with open("ran", "a") as file:
        print(name, file=file)

@pytest.mark.parametrize("name", ["plain ü\\n[1]", *["only-with-the-lab"] * LAB])
def test_anywhere(name):
    ran(name.split()[0])

@pytest.mark.skipif(not LAB, reason="no lab")
def test_in_the_lab():
    ran("lab")

def test_samples():
    pytest.skip("../shared is absent, and with it the real samples")

def test_never():
    pytest.skip("a program is missing")
"""


def test_each_test_runs_once_and_only_the_real_samples_may_be_skipped(tmp_path):
    def run(*options, **variables):
        env = {**os.environ, "BENCHWATCH_TEST_NO_SKIPS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.skips", "-p", "xdist.plugin", "-n1", *options]
        done = subprocess.run(
            command, cwd=tmp_path, env=env | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
        )
        return done.returncode, done.stdout

    (tmp_path / "test_toy.py").write_text(SUITE)
    (tmp_path / "test_whole_file.py").write_text("import pytest\npytest.importorskip('no_such_package')\n")
    assert run("--record-passed=passed")[0] == 0
    status, output = run("--omit-passed=passed", TOY_LAB="1", BENCHWATCH_TEST_NO_SKIPS="1")
    assert (tmp_path / "ran").read_text().split() == ["plain", "only-with-the-lab", "lab"]
    assert (status, "1 failed, 2 passed, 1 skipped, 1 error" in output) == (1, True), output
    assert "is set, but: a program is missing" in output
    assert "is set, but: could not import 'no_such_package'" in output
