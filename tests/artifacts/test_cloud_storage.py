"""What real Cloud Storage does and the emulator does not, against a stand-in."""

import json
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest

from benchwatch.artifacts import open_store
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
