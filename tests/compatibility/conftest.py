import pytest

from tests.compatibility.released import RELEASES, Released


@pytest.fixture(params=list(RELEASES))
def release(request):
    return request.param


@pytest.fixture
def released(request, release, project):
    """The release's project and stores, in the folder of `project`, whose `cli` therefore works on them."""
    dataset = request.getfixturevalue("dataset") if getattr(request, "param", "sqlite") == "bigquery" else None
    return Released(project.folder, dataset, release)
