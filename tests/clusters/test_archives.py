import io
import tarfile

import pytest

from benchwatch.clusters.archives import unpack
from benchwatch.model.errors import ServiceError


def archive_of(*files, link=None):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        if link:
            member = tarfile.TarInfo("link")
            member.type, member.linkname = tarfile.SYMTYPE, link
            tar.addfile(member)
        for name in files:
            tar.addfile(tarfile.TarInfo(name))
    return packed.getvalue()


def test_nothing_is_written_outside_and_the_rest_is_kept(tmp_path):
    packed = archive_of("../above", f"{tmp_path}/absolute", "link/through", "./a/ü b", link=str(tmp_path))
    unpack(io.BytesIO(packed), tmp_path / "run", "it")
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {"run/link/through", "run/a/ü b"}


def test_a_copy_that_is_cut_short_is_an_error(tmp_path):
    with pytest.raises(ServiceError, match="The copy of /logs is damaged"):
        unpack(io.BytesIO(archive_of("a")[:-4]), tmp_path, "/logs")
