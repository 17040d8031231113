"""Stands in for a Dynamo worker whose speed follows from its layout. Its arguments are the worker's.

With n GPUs, a prompt that it has not seen takes PREFILL_MS[n], one at a time. With c requests under way, a token takes
8 + 4c / n^1.5 ms. On one GPU it runs out of memory. GET /speed?concurrency=C&cached=0|1&osl=N gives what a load would
measure, for a load generator that sends none.
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PREFILL_MS = {1: 250, 2: 140, 4: 80, 8: 50}


def tpot_ms(gpus, concurrency):
    return 8 + 4 * concurrency / gpus**1.5


def speed(gpus, concurrency, cached, osl):
    ttft, tpot = (1 if cached else concurrency * PREFILL_MS[gpus]), tpot_ms(gpus, concurrency)
    rate = 1000 * concurrency / (ttft + (osl - 1) * tpot)
    return {"ttft": ttft, "tpot": tpot, "rate": rate}


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    gpus, model, seen, active, prefill = 0, "", set(), set(), threading.Lock()

    def log_message(self, *_):
        pass

    def send(self, kind, text=""):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        asked = {key: int(value) for key, value in parse_qsl(urlsplit(self.path).query)}
        answer = speed(self.gpus, **asked) if asked else {"data": [{"id": self.model}]}
        self.send("application/json", json.dumps(answer))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not request.get("stream"):
            return self.send("application/json", json.dumps({"choices": [{"message": {"content": "the"}}]}))
        if (prompt := json.dumps(request["messages"])) not in self.seen:
            with self.prefill:
                time.sleep(PREFILL_MS[self.gpus] / 1000)
            self.seen.add(prompt)
        self.active.add(self)
        self.send("text/event-stream")
        chunk = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": " the"}}]}
        due = time.monotonic()
        for _ in range(request["max_tokens"]):
            time.sleep(max(0, due - time.monotonic()))
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            due += tpot_ms(self.gpus, len(self.active)) / 1000
        self.active.remove(self)
        return self.wfile.write(b"data: [DONE]\n\n")


if __name__ == "__main__":
    words = [piece for word in sys.argv for piece in word.split("=", 1)]
    options = dict(zip(words, words[1:], strict=False))  # noqa: RUF007
    if "--disaggregation-mode" in options:
        sys.exit("no prefill worker answers")
    Handler.gpus, Handler.model = int(options["--tensor-parallel-size"]), options["--served-model-name"]
    if Handler.gpus == 1:
        sys.exit("torch.OutOfMemoryError: CUDA out of memory")
    ThreadingHTTPServer.request_queue_size = 256
    ThreadingHTTPServer(("0.0.0.0", 8000), Handler).serve_forever()
