"""Loopback proxies in front of the lab's services, through which a test makes them fail."""

import http.client
import json
import socket
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Request(NamedTuple):
    method: str
    text: str
    """Its path and the start of its body."""
    port: int
    """The client's."""


class _Served:
    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients are killed on purpose."""


class _Forwarding(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        text = unquote(self.path) + body[:20_000].decode(errors="replace")
        if status := self.server.refusal(Request(self.command, text, self.client_address[1])):
            reason = {429: "rateLimitExceeded", 503: "backendError"}[status]
            error = {"error": {"code": status, "message": reason, "errors": [{"reason": reason}]}}
            headers, content = [("Content-Type", "application/json")], json.dumps(error).encode()
        else:
            connection = http.client.HTTPConnection(self.server.target)
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            status, headers, content = response.status, response.getheaders(), response.read()
            connection.close()
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward  # noqa: N815

    def log_message(self, *_):
        pass


class HttpProxy(_Served, ThreadingHTTPServer):
    """`refusal` sees each request first, and returns a status to answer it with, or None."""

    request_queue_size = 128

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Forwarding)
        self.target, self.url = urlsplit(target).netloc, f"http://127.0.0.1:{self.server_port}"
        self.refusal = lambda request: None


class _Relaying(socketserver.BaseRequestHandler):
    def handle(self):
        if self.server.is_away:
            self.server.refused += 1
            return
        with socket.create_connection(self.server.target) as upstream:
            self.server.open.add(self.request)
            threading.Thread(target=_pump, args=[upstream, self.request], daemon=True).start()
            _pump(self.request, upstream)
            self.server.open.discard(self.request)


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Relay(_Served, socketserver.ThreadingTCPServer):
    """For TLS, which it passes on unread."""

    request_queue_size = 128

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.target, self.url = (
            (urlsplit(target).hostname, urlsplit(target).port),
            f"https://127.0.0.1:{self.server_address[1]}",
        )
        self.is_away, self.refused, self.open = False, 0, set()

    def cut(self):
        self.is_away = True
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
