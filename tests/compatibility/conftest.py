import pytest

from tests.compatibility.released import Released


@pytest.fixture(params=["sqlite", "bigquery"])
def released(request, project):
    """The release's project and stores, in the folder of `project`, whose `cli` therefore works on them."""
    return Released(project.folder, request.getfixturevalue("dataset") if request.param == "bigquery" else None)
