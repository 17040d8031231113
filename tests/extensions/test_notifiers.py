"""A notifier that another package adds, and Airflow's own notifiers as channels."""

import datetime as dt
import json
import subprocess
import sys

import pytest

from benchwatch.cli.run_specs import site_for
from benchwatch.hooks.notifiers import channels_of
from benchwatch.model.events import Digest
from benchwatch.notifications.delivery import deliver

SLACK = "airflow.providers.slack.notifications.slack_webhook.SlackWebhookNotifier"
SMTP = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
QUOTED_LOG = "<b>{{ 6 * 7 }} {{ title }} {% oops \\1 in report.html"
CHAT = """
from airflow.sdk import BaseNotifier

sent = []

class Rendering(BaseNotifier):
    template_fields, template_ext = ("body",), ("",)

    def __init__(self, body):
        self.body = body
        super().__init__()

    def notify(self, context):
        self.render_template_fields(context)
        sent.append(self.body)

class OnlyAsync(BaseNotifier):
    def __init__(self, body):
        super().__init__()
        self.body = body

    async def async_notify(self, context):
        sent.append(self.body)
"""


def delivered(*headlines):
    """Return the messages about the channels that failed."""
    events = [{"headline": each, "line": QUOTED_LOG, "keys": [each]} for each in headlines]
    digest = Digest.model_validate({"campaign": "nightly", "date": dt.date(2026, 3, 1), "news": events})
    site = site_for(None)
    return deliver(digest, channels_of(site.notify, {}), site.artifacts).troubles


def by_class(path, **arguments):
    return {"notifier": path, "arguments": arguments}


def test_the_examples_notifier_gets_each_digest_once_even_after_it_was_down(project, packages, inbox):
    project.site(notify={**project.settings["notify"], "logbook": {"file": "book/digests.txt"}})
    [trouble] = delivered("First")
    assert "could not be sent by logbook" in trouble
    unsent = json.loads((project.folder / "var/artifacts/_digests/ledger.json").read_text())["unsent"]
    assert {name: len(digests) for name, digests in unsent.items()} == {"slack": 0, "email": 0, "logbook": 1}
    book = project.write("book/digests.txt", "")
    assert delivered("First", "Second") == []
    titles = [line for line in book.read_text().splitlines() if line.startswith("benchwatch")]
    assert titles == [f"benchwatch nightly 2026-03-01: {each}" for each in ("First", "Second")]
    assert (book.read_text().count(QUOTED_LOG), len(inbox.posts), len(inbox.mails)) == (2, 2, 2)


def test_the_providers_notifiers_carry_the_digest_as_it_is(project, inbox):
    chat = by_class(SLACK, text="{{title}}", blocks=[{"type": "section", "text": {"text": "Look: {{ text }}"}}])
    mail = by_class(SMTP, to="a@example.com", subject="{{ title }}", html_content="{{ html }}")
    project.site(notify={"airflow": {"chat": chat, "mail": mail}})
    assert delivered("Failed") == []
    [post], [mail] = inbox.posts, inbox.mails
    assert post["text"] == mail["Subject"] == "benchwatch nightly 2026-03-01: Failed"
    assert post["blocks"][0]["text"]["text"].startswith(f"Look: Failed\n  {QUOTED_LOG}\n")
    assert QUOTED_LOG.replace("<b>", "&lt;b&gt;") in mail.get_body().get_content()


@pytest.mark.parametrize("name", ["Rendering", "OnlyAsync"])
def test_no_notifier_reads_the_digest_as_a_template(project, packages, name):
    packages.add("chat", CHAT)
    whole = by_class(f"chat:{name}", body="{{ text }}")
    project.site(notify={"airflow": {"whole": whole, "short": {**whole, "max_text_length": 5}}})
    assert delivered("Failed") == []
    assert sys.modules["chat"].sent == [f"Failed\n  {QUOTED_LOG}\nOpen regressions among these recipes: 0", "Fail…"]


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        (by_class("no_such.Notifier", text="{{ text }}"), "No module named 'no_such'"),
        (by_class("builtins.dict", text="{{ text }}"), "is not a subclass of Airflow's BaseNotifier"),
        (by_class(SLACK, txt="{{ text }}"), "'text'"),
    ],
)
def test_a_notifier_that_cannot_be_made_stops_no_other(project, inbox, wrong, expected):
    project.site(notify={"slack": {}, "airflow": {"wrong": wrong}})
    [trouble] = delivered("Failed")
    assert ("by airflow.wrong" in trouble, expected in trouble, len(inbox.posts)) == (True, True, 1), trouble


@pytest.mark.parametrize(
    ("notify", "expected"),
    [
        ({"logbok": {}}, "notify: unknown key 'logbok'. Did you mean 'logbook'?"),
        ({"logbook": {}}, "'notify.logbook.file' is required"),
        ({"airflow": {"a": by_class("Chat", text="{{ text }}")}}, "a.notifier: 'Chat' is not the import path"),
        ({"airflow": {"a": by_class(SLACK, text=["{{ titel }}"])}}, "placeholder 'titel'. Did you mean 'title'?"),
        ({"airflow": {"a": by_class(SLACK, text="{text}")}}, "a.arguments: no argument would carry the digest"),
    ],
)
def test_check_names_a_mistake_in_the_site(project, packages, notify, expected):
    project.site(notify=notify)
    assert expected in project.refusal()


def test_a_class_that_is_not_on_this_machine_is_a_warning(project):
    paths = {"good": SLACK, "package": "no_such.A", "module": SLACK.replace(".slack.", ".slak."), "class": SLACK[:-1]}
    project.site(notify={"airflow": {name: by_class(path, text="{{ text }}") for name, path in paths.items()}})
    project.recipe()
    outcome = project.cli("check")
    named = [line.split(": ")[1] for line in outcome.err.splitlines()]
    assert (outcome.status, named) == (0, [f"notify.airflow.{name}" for name in ("package", "module", "class")])


def test_check_does_not_import_airflow(project, packages):
    project.site(notify={"logbook": {"file": "a"}, "airflow": {"chat": by_class(SLACK, text="{{ text }}")}})
    code = "from benchwatch.cli.app import main; main()"
    done = subprocess.run([sys.executable, "-v", "-c", code, "check"], capture_output=True, text=True, check=True)
    assert ("import 'benchwatch_example.notifier'" in done.stderr, "import 'airflow" in done.stderr) == (True, False)
