"""Stands in for one node of a worker. Its ranks meet at their leader, which then registers in the real etcd.

BEFORE and AFTER are shell commands, which also have ROLE. If AFTER is given, the worker exits with its status.
"""

import json
import os
import signal
import socket
import sys
import time
from itertools import pairwise
from pathlib import Path

from dynamo.etcd import register

flags = dict(pairwise(sys.argv))
role = os.environ["ROLE"] = flags.get("--disaggregation-mode", "agg")
host, port = flags["--dist-init-addr"].split(":")
if "--dump-config-to" in flags:
    Path(flags["--dump-config-to"]).write_text(json.dumps({"arguments": sys.argv, "env": dict(os.environ)}))
if not Path(flags["--model-path"]).is_dir() or os.system(os.environ.get("BEFORE", "")):
    sys.exit("the model did not load")
if flags["--node-rank"] == "0":
    with socket.create_server((host, int(port))) as leader:  # Only on the leader's own node can this be bound.
        ranks = sorted(int(leader.accept()[0].recv(9)) for _ in range(1, int(flags["--nnodes"])))
    assert ranks == list(range(1, int(flags["--nnodes"])))
    register("prefill" if role == "prefill" else "backend")
else:
    while (follower := socket.socket()).connect_ex((host, int(port))):
        time.sleep(0.1)
    follower.sendall(flags["--node-rank"].encode())
if "AFTER" in os.environ:
    sys.exit(os.waitstatus_to_exitcode(os.system(os.environ["AFTER"])))
signal.pause()
