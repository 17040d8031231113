"""Real files in ../shared, which is not part of the repository. Without it, their tests are skipped."""

import pytest

from tests.support.project import ROOT
from tests.support.skips import NO_SAMPLES

SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"{NO_SAMPLES}, and with it the real samples")


def sample_cases(pattern):
    """Return a test case for each matching file of ../shared/samples, or one skipped case without that folder."""
    if not SHARED.is_dir():
        return [pytest.param(None, marks=needs_shared, id="real samples")]
    files = sorted(SHARED.glob(f"samples/{pattern}"))
    assert files, f"{SHARED}/samples has no {pattern}"
    return [pytest.param(file, id=file.stem) for file in files]
