"""Lets CI split the suite in two runs, without and with the lab, so that each test runs exactly once."""

import os
from pathlib import Path

import pytest

NO_SAMPLES = "../shared is absent"
"""A skip whose reason starts with this is always allowed, since the real samples are not part of the repository."""


def pytest_addoption(parser):
    parser.addoption(
        "--record-passed", type=Path, metavar="FILE", help="Write the ids of the tests that passed to FILE."
    )
    parser.addoption("--omit-passed", type=Path, metavar="FILE", help="Deselect the tests that FILE lists.")


def pytest_terminal_summary(terminalreporter, config):
    if file := config.getoption("--record-passed"):
        file.write_text("".join(f"{report.nodeid}\n" for report in terminalreporter.stats.get("passed", [])))


def pytest_collection_modifyitems(config, items):
    """Naming what passed, and not what was skipped, loses no test that only exists when the lab does."""
    if file := config.getoption("--omit-passed"):
        passed = set(file.read_text().splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("BENCHWATCH_TEST_NO_SKIPS") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(NO_SAMPLES):
            report.outcome, report.longrepr = "failed", f"BENCHWATCH_TEST_NO_SKIPS is set, but: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """A whole file can be skipped while it is collected."""
    return _fail_if_skipped((yield))
