"""Each event is delivered once, even when several judges run at the same time or one of them dies."""

import datetime as dt
import json
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from benchwatch.artifacts import open_store
from benchwatch.artifacts.folder import Folder
from benchwatch.model.events import Digest, Event
from benchwatch.notifications.delivery import FOLDER, deliver
from benchwatch.notifications.digest import as_slack


def digest(*keys):
    news = [Event(headline=key, line=key, keys=[key]) for key in keys]
    return Digest(campaign="nightly", date=dt.date(2026, 3, 1), news=news)


def test_judges_side_by_side_send_an_alarm_once(tmp_path):
    sent = []

    def slowly(message):
        time.sleep(0.05)
        sent.extend(news.line for news in message.news)

    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(lambda judge: deliver(digest("alarm", f"own {judge}"), {"slack": slowly}, str(tmp_path)), range(6))
        )
    assert sorted(sent) == ["alarm", *(f"own {judge}" for judge in range(6))]


@pytest.mark.parametrize("store", ["tmp_path", "bucket"])
def test_a_judge_that_died_while_delivering_stops_no_other(store, request):
    artifacts, sent = str(request.getfixturevalue(store)), []
    open_store(artifacts).write(f"{FOLDER}/lock.json", b'{"token": "dead", "until": "2020-01-01T00:00:00Z"}')
    for _ in range(2):
        deliver(digest("alarm"), {"slack": sent.append}, artifacts)
    assert sent == [digest("alarm")]


def test_a_lock_whose_creation_was_answered_only_the_second_time_is_ours(tmp_path, monkeypatch):
    create, sent = Folder.create, []
    monkeypatch.setattr(Folder, "create", lambda *given: create(*given) and create(*given))
    monkeypatch.setattr(time, "sleep", Mock(side_effect=[None, TimeoutError]))
    deliver(digest("alarm"), {"slack": sent.append}, str(tmp_path))
    assert sent == [digest("alarm")]


def test_a_huge_digest_stays_within_slacks_limits():
    news = [Event(headline=f"item {number % 60}", line=f"{number} {'<&' * 999}", keys=[]) for number in range(900)]
    blocks = as_slack(digest().with_(news=news), "http://airflow")["blocks"]
    assert (len(blocks) <= 50, max(len(block["text"]["text"]) for block in blocks) <= 3000) == (True, True)
    assert "And 40 more" in json.dumps(blocks)
