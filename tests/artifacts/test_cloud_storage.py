"""What real Cloud Storage does and the emulator does not, against a stand-in."""

import json
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest

from benchwatch.artifacts import open_store
from benchwatch.artifacts.transfer import copy_files
from benchwatch.model.secrets import Scrubber
from tests.support.inbox import http_server


@pytest.fixture
def answering(monkeypatch):
    with ExitStack() as stack:

        def store(answer):
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{stack.enter_context(http_server(answer))}")
            return open_store("gs://bucket/prefix")

        yield store


def test_a_file_is_created_only_if_there_is_none(answering):
    store = answering(lambda request, _: (412 if "ifGenerationMatch=0" in request.path else 400, {}, b"{}"))
    assert store.create("lock.json", b"mine") is False


def test_a_listing_comes_in_pages_of_which_some_are_empty(answering):
    pages = {"": (["a"], "2"), "2": ([], "3"), "3": (["b/", "b/c"], None)}

    def page(request, _):
        names, following = pages[parse_qs(urlsplit(request.path).query).get("pageToken", [""])[0]]
        items = [{"name": f"prefix/{name}", "size": "7"} for name in names]
        return 200, {}, json.dumps({"items": items, "nextPageToken": following}).encode()

    assert answering(page).entries() == [("a", 7), ("b/c", 7)]


def test_a_note_that_is_rewritten_within_a_second_waits_and_is_sent_again(answering):
    sent = []

    def limited(request, body):
        sent.extend([body] * (request.command == "POST"))
        return 429 if len(sent) == 1 else 200, {}, b"{}"

    answering(limited).write("status.json", b"running")
    assert [b"running" in body for body in sent] == [True, True]


def test_a_copy_between_buckets_is_sent_again_and_goes_on_from_its_token(answering):
    progress = {"totalBytesRewritten": 1, "objectSize": 2}
    answers = [(503, {}), (200, {"done": False, "rewriteToken": "half"}), (429, {})]
    tokens = []

    def rewrite(request, _):
        if request.command != "POST":
            return 200, {}, b"{}"
        tokens.append(parse_qs(urlsplit(request.path).query).get("rewriteToken"))
        status, body = answers.pop(0) if answers else (200, {"done": True, "resource": {}})
        return status, {}, json.dumps(progress | body).encode()

    answering(rewrite).copy_in("gs://other/profile", "profile")
    assert tokens == [None, None, ["half"], ["half"]]


@pytest.mark.parametrize("bulk", [False, True])
def test_a_name_that_it_refuses_does_not_cost_the_other_files(answering, tmp_path, bulk):
    for name in ("metrics.txt", "from_a_windows_script\r", "two\nlines", "caf\udce9", "caf\ufffd"):
        (tmp_path / name).write_text("1")
    store = answering(lambda request, body: (400 if b"\\r" in body or b"\\n" in body else 200, {}, b"{}"))
    files = copy_files(open_store(str(tmp_path)), store, Scrubber(), bulk=bulk)
    noted = [json.loads(file.model_dump_json()) for file in files]
    assert [file["path"] for file in noted if not file["left_because"]] == ["metrics.txt"]
    assert [file["left_because"] for file in noted].count("its name is not one line of UTF-8") == 4
