"""Serves the demo's model through OpenAI's chat API. At start-up it learns to predict the next word of train.py.

A token is a word, which is how `tokenizer/` counts. One request computes at a time, so a sweep shows a real trade-off
between throughput and latency.
"""

import argparse
import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import train  # isort: skip  # First, since it limits NumPy to one thread.
import numpy as np

CANDIDATES = 128


class Model:
    def __init__(self) -> None:
        text = re.findall(r"[a-z]+", Path(train.__file__).read_text().lower())
        self.words = [word for word, _ in Counter(text).most_common(train.VOCABULARY)]
        self.random, self.turn = np.random.default_rng(0), threading.Lock()
        self.weights = train.initial_weights(self.random)
        optimizer = train.Adam(self.weights)
        windows = np.lib.stride_tricks.sliding_window_view(self.encode(text), train.CONTEXT + 1)
        for step in range(40):
            optimizer.update(self.weights, train.loss_and_gradients(self.weights, windows)[1], step + 1)

    def encode(self, words: list[str]) -> "np.typing.NDArray[np.uint8]":
        return np.array([self.words.index(word) if word in self.words else 0 for word in words], np.uint8)

    def generate(self, prompt: str, count: int) -> Iterator[str]:
        """Each word is the likeliest on average over the last CANDIDATES contexts, the nearest weighing most."""
        tokens = list(self.encode([""] * (train.CONTEXT + CANDIDATES) + prompt.split()))
        nearness = 0.5 ** np.arange(CANDIDATES)[::-1]
        for _ in range(count):
            with self.turn:
                contexts = np.lib.stride_tricks.sliding_window_view(tokens, train.CONTEXT)[-CANDIDATES:]
                inputs = self.weights["embed"][contexts].reshape(CANDIDATES, -1)
                logits = np.tanh(inputs @ self.weights["up"]) @ self.weights["down"]
                tokens.append(np.uint8((nearness @ logits)[: len(self.words)].argmax()))
            yield f" {self.words[tokens[-1]]}"


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    model: Model

    def log_message(self, *_: object) -> None:
        pass

    def answer(self, kind: str, body: str = "") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self) -> None:
        self.answer("application/json", json.dumps({"data": [{"id": "tinylm"}]}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        words = self.model.generate(request["messages"][-1]["content"], request.get("max_tokens", 16))
        if not request.get("stream"):
            choice = {"message": {"role": "assistant", "content": "".join(words)}}
            return self.answer("application/json", json.dumps({"object": "chat.completion", "choices": [choice]}))
        self.answer("text/event-stream")
        for word in words:
            chunk = {"object": "chat.completion.chunk", "choices": [{"delta": {"content": word}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")
        return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--version", default="")
    options = parser.parse_args()
    Handler.model = Model()
    ThreadingHTTPServer.request_queue_size = 128
    print(f"serving tinylm {options.version} on port {options.port}", flush=True)
    ThreadingHTTPServer(("127.0.0.1", options.port), Handler).serve_forever()
