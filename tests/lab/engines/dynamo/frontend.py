"""Stands in for Dynamo's frontend. Like the real one, it serves without waiting for all workers."""

import os
import runpy
import sys
from http.server import ThreadingHTTPServer
from pathlib import Path

from dynamo.etcd import components

server = runpy.run_path(str(Path(__file__).parents[2] / "fixed_latency_server.py"))
server["MODELS"].append(os.environ["SERVED_MODEL_NAME"])


class Handler(server["Handler"]):
    def do_GET(self):  # noqa: N802
        if self.path != "/health":
            return super().do_GET()
        return self.answer(200, {"instances": [{"component": each, "endpoint": "generate"} for each in components()]})

    def do_POST(self):  # noqa: N802
        os.write(1, f"a request, with {len(components())} workers\n".encode())
        super().do_POST()


ThreadingHTTPServer(("", int(sys.argv[1].removeprefix("--http-port="))), Handler).serve_forever()
