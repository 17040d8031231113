"""Stands in for a model server on loopback. It answers benchwatch's readiness probe: `python3 server.py PORT`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

ANSWER = {"data": [{"id": "fixed"}], "choices": [{"text": "a", "message": {"content": "a"}}]}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(ANSWER).encode())

    do_GET = do_POST = answer  # noqa: N815


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
