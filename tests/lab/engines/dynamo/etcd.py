import base64
import json
import os
import socket
import urllib.request


def _ask(path, **fields):
    body = json.dumps({name: base64.b64encode(value.encode()).decode() for name, value in fields.items()})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{os.environ['ETCD_ENDPOINTS']}/v3/kv/{path}", body.encode()) as answer:
        return json.load(answer)


def register(component):
    _ask("put", key=f"worker/{socket.gethostname()}", value=component)


def components():
    return [base64.b64decode(each["value"]).decode() for each in _ask("range", key="w", range_end="x").get("kvs", [])]
