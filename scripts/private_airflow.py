"""Sets up an Airflow that belongs to this checkout and runs the shipped DAGs."""

import os
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent


def use_a_private_airflow(home: Path, site: Path) -> None:
    """Replace this process's Airflow settings, so that the user's own Airflow is never migrated or written to."""
    for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
        del os.environ[name]
    os.environ.update(
        AIRFLOW_HOME=str(home),
        AIRFLOW__CORE__DAGS_FOLDER=str(PROJECT / "dags"),
        AIRFLOW__CORE__LOAD_EXAMPLES="False",
        BENCHWATCH_SITE=str(site),
    )
