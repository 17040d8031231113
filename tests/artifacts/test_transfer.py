import hashlib
from types import SimpleNamespace

import pytest

from benchwatch.artifacts import open_store, transfer
from benchwatch.artifacts.logs import RunLogs
from benchwatch.artifacts.store import Entry
from benchwatch.artifacts.transfer import copy_files
from benchwatch.model.errors import ServiceError
from benchwatch.model.secrets import Scrubber


@pytest.fixture(params=["folder", "gcs"])
def store(request, tmp_path):
    return open_store(request.getfixturevalue("bucket") if request.param == "gcs" else str(tmp_path / "store"))


def test_a_store_keeps_files_by_path(store):
    store.write("run/a b/ü.txt", b"0123456789")
    store.write("run-2/other", b"")
    run = store.below("run")
    assert run.entries() == [("a b/ü.txt", 10)]
    assert [run.read("a b/ü.txt", last) for last in (None, 3, 99)] == [b"0123456789", b"789", b"0123456789"]
    assert run.read("missing") is None
    run.delete("missing")
    run.clear()
    assert store.entries() == [("run-2/other", 0)]


def test_copies_go_both_ways_with_checksums(store, tmp_path):
    contents = {f"rank{index}/data.bin": bytes(range(256)) * index for index in range(20)}
    source, back = open_store(str(tmp_path / "source")), open_store(str(tmp_path / "back"))
    for path, content in contents.items():
        source.write(path, content)
    copy_files(source, store, Scrubber())
    copied = copy_files(store, back, Scrubber())
    assert {path: back.read(path) for path in contents} == contents
    assert {file.path: file.sha256 for file in copied} == {
        path: hashlib.sha256(content).hexdigest() for path, content in contents.items()
    }


def test_bulk_is_listed_but_never_downloaded(store, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_PROFILE_BYTES", 10)
    monkeypatch.setattr(transfer, "MAX_TOTAL_BYTES", 100)
    sizes = {"checkpoints/0/shard": 1, "big.xplane.pb": 11, "small.xplane.pb": 9, "metrics": 20, "odd.weights": 90}
    for path, size in sizes.items():
        store.write(path, b"x" * size)
    fetched, download = [], store.download
    monkeypatch.setattr(store, "download", lambda path, target: (fetched.append(path), download(path, target)))
    files = copy_files(store, open_store(str(tmp_path / "copy")), Scrubber())
    assert sorted(fetched) == ["metrics", "small.xplane.pb"]
    assert {file.url for file in files if file.left_because} == {
        f"{store.url}/{path}" for path in ("checkpoints/0/shard", "big.xplane.pb", "odd.weights")
    }


def test_secrets_are_masked_in_place_and_binary_files_are_untouched(store):
    binary = b"\x00\x01TOKEN=abcdef"
    store.write("environ.txt", b"PATH=/bin\nHF_TOKEN=abcdef\n")
    store.write("events", binary)
    copy_files(store, store, Scrubber())
    assert (store.read("environ.txt"), store.read("events")) == (b"PATH=/bin\nHF_TOKEN=***\n", binary)


def test_a_link_does_not_bring_in_a_file_from_elsewhere(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("private")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/file").symlink_to(tmp_path / "private/key")
    (tmp_path / "source/folder").symlink_to(tmp_path / "private")
    assert open_store(str(tmp_path / "source")).entries() == []


@pytest.mark.parametrize("name", ["../escaped", "/escaped", "a/../../escaped"])
def test_an_object_name_cannot_lead_out_of_the_folder(tmp_path, name):
    """Cloud Storage allows such names. Its emulator does not, so the listing is a stand-in."""
    source = SimpleNamespace(url="gs://bucket/run", entries=lambda: [Entry(name, 1)])
    [file] = copy_files(source, open_store(str(tmp_path / "run")), Scrubber(), bulk=True)
    assert "leads out" in file.left_because
    assert list(tmp_path.iterdir()) == []


def test_a_copy_with_the_wrong_checksum_is_an_error_and_leaves_no_file(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("content")
    monkeypatch.setattr("benchwatch.artifacts.folder.sha256_of", lambda _: "what a bad disk would give")
    with pytest.raises(ServiceError, match="wrong checksum"):
        open_store(str(tmp_path / "store")).upload(tmp_path / "file", "file")
    assert list((tmp_path / "store").iterdir()) == []


def test_a_missing_bucket_is_named(bucket):
    with pytest.raises(ServiceError, match="gs://no-such-bucket/x"):
        open_store("gs://no-such-bucket/x").write("file", b"")


def test_parts_of_a_log_are_joined_in_order_once(store):
    logs = RunLogs(store)
    for index in range(12):
        logs.save_part("pod-0", index, f"2026-03-01T00:00:00.000000000Z line {index}\n".encode(), Scrubber())
    assert logs.last_part("pod-0")[0] == 11
    logs.join_parts()
    logs.save_part("pod-0", 11, b"left by a try that died\n", Scrubber())
    logs.join_parts()
    assert [entry.path for entry in store.entries()] == ["logs/pod-0.log"]
    assert logs.tail("pod-0") == [f"line {index}" for index in range(12)]
