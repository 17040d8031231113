import os
import shutil
import tempfile

import pytest
from hypothesis import settings

pytest_plugins = [
    f"tests.support.{name}" for name in ("project", "lab", "airflow", "serving", "registry", "inbox", "slurm", "models")
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Before anything imports Airflow: tests get an Airflow of their own, and Google clients no credentials."""
    for name in [name for name in os.environ if name.startswith("AIRFLOW") or name == "BENCHWATCH_SITE"]:
        del os.environ[name]
    home = tempfile.mkdtemp(prefix="benchwatch-airflow-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    os.environ.update(AIRFLOW_HOME=home, AIRFLOW__CORE__LOAD_EXAMPLES="False", NO_GCE_CHECK="true")


def pytest_collection_modifyitems(items):
    """The longest files first, so that none is left to run alone at the end."""
    longest = ["faults", "deployment", "dags", "slurm", "upkeep", "launchers", "load"]
    items.sort(key=lambda item: [*longest, item.path.parent.name].index(item.path.parent.name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("BENCHWATCH_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"BENCHWATCH_TEST_NO_SKIPS is set, but: {report.longrepr[2]}"
    return report
