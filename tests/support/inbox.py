"""A Slack webhook and a mail server on loopback, and the Airflow connections that reach them."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from tests.support.registry import free_port


@contextmanager
def http_server(answer):
    """`answer` takes the request and its body, and gives a status, headers and a body. Yields the host and port."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            status, headers, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_POST = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Inbox:
    def __init__(self):
        self.posts, self.mails, self.slack_is_down = [], [], False

    def post(self, _, body):
        if self.slack_is_down:
            return 404, {}, b"no_service"
        self.posts.append(json.loads(body))
        return 200, {}, b"ok"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def items(self):
        """Those of each Slack message, without its footer."""
        return [
            [block["text"]["text"] for block in post["blocks"] if block["type"] == "section"][:-1]
            for post in self.posts
        ]


@pytest.fixture
def inbox(project, monkeypatch):
    made = Inbox()
    mail = Controller(made, hostname="127.0.0.1", port=free_port())
    mail.start()
    with http_server(made.post) as slack:
        webhook = {"conn_type": "slackwebhook", "password": f"http://{slack}/services/T0/B0/webhook-secret"}
        plain = {"disable_tls": True, "disable_ssl": True, "from_email": "benchwatch@example.com"}
        smtp = {"conn_type": "smtp", "host": "127.0.0.1", "port": mail.port, "extra": plain}
        monkeypatch.setenv("AIRFLOW_CONN_SLACK_DEFAULT", json.dumps(webhook))
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(smtp))
        project.site(notify={"slack": {}, "email": {"to": "perf@example.com"}})
        yield made
    mail.stop()
