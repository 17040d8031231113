"""Stands in for aiperf against tests/lab/layout_server.py: it asks the server what the load would measure."""

import json
import sys
from pathlib import Path
from urllib.request import urlopen

options = dict(word[2:].partition("=")[::2] for word in sys.argv if word.startswith("--"))
requests, concurrency = int(options["request-count"]), int(options["concurrency"])
osl = next(int(word.rpartition(":")[2]) for word in sys.argv if "max_tokens:" in word)
cached = len(Path(options["input-file"]).read_text().splitlines()) <= int(options["warmup-request-count"])
speed = json.load(urlopen(f"{options['url']}/speed?concurrency={concurrency}&cached={cached:d}&osl={osl}"))
summary = {
    "request_count": {"avg": requests},
    "request_throughput": {"avg": speed["rate"]},
    "output_token_throughput": {"avg": speed["rate"] * osl},
    "time_to_first_token": {"unit": "ms", "p50": speed["ttft"], "p99": speed["ttft"]},
    "inter_token_latency": {"unit": "ms", "p50": speed["tpot"], "p99": speed["tpot"]},
}
Path(options["artifact-dir"], "profile_export_aiperf.json").write_text(json.dumps(summary))
