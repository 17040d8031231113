"""Addresses outside benchwatch."""

from urllib.parse import quote


def airflow_run_url(airflow_url: str, dag_id: str, run_id: str) -> str:
    return f"{airflow_url.rstrip('/')}/dags/{quote(dag_id, safe='')}/runs/{quote(run_id, safe='')}"


def browser_url(location: str | None, *, is_file: bool = False) -> str | None:
    """A bucket's page in the Cloud Console. Any other place stays as it is."""
    if location and location.startswith("gs://"):
        return f"https://console.cloud.google.com/storage/browser/{'_details/' * is_file}{quote(location[5:])}"
    return location
