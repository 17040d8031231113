"""Cloud Logging's export, as a JSON array or an entry a line, turned back into the log that it was."""

import json
import re
from collections.abc import Callable, Iterator
from io import TextIOWrapper
from typing import IO, Any

from benchwatch.model.fields import dig

_CHUNK = 2**20
_LONGEST_ENTRY = 4 * _CHUNK  # Cloud Logging keeps 256 kB of one.
_BETWEEN = re.compile(r"[\s,\[\]]*")


def is_export(head: bytes) -> bool:
    return bool(
        re.match(rb"(\xef\xbb\xbf)?[\s\[]*\{", head) and re.search(rb'"(insertId|logName|textPayload)"\s*:', head)
    )


def _entries(file: IO[bytes]) -> Iterator[Any]:
    """Raises ValueError at damage, unless it is the last entry that is cut short."""
    text, decoder, pending = TextIOWrapper(file, "utf-8-sig", errors="replace"), json.JSONDecoder(), ""
    while chunk := text.read(_CHUNK):
        pending, at = pending + chunk, 0
        try:
            while True:
                entry, at = decoder.raw_decode(
                    pending, between.end() if (between := _BETWEEN.match(pending, at)) else at
                )
                yield entry
        except json.JSONDecodeError:
            pending = pending[at:]
        if len(pending) > _LONGEST_ENTRY:
            break
    if len(pending) > _LONGEST_ENTRY or pending.count('"insertId"') > 1:
        raise ValueError("an entry of this Cloud Logging export is not whole JSON")
    text.detach()


def _text_of(entry: Any) -> str:
    """A line that was JSON is stored as its object."""
    payload = dig(entry, "jsonPayload")
    return str(dig(entry, "textPayload") or dig(payload, "message") or json.dumps(payload))


def _moment(entry: Any) -> tuple[str, float]:
    """They are in UTC, with any number of decimals."""
    stamp = re.match(r"(.{19})(\.\d+)?", str(dig(entry, "timestamp")))
    return (stamp[1], float(stamp[2] or 0)) if stamp else ("", 0)


def as_log(file: IO[bytes], matters: Callable[[bytes], bool]) -> bytes:
    """Oldest first, where gcloud and the console give the newest first. Each line starts with its pod."""
    kept = []
    for entry in _entries(file):
        if matters(text := _text_of(entry).encode(errors="replace")):
            pod = str(dig(entry, "resource", "labels", "pod_name")).encode(errors="replace")
            kept.append((_moment(entry), b"".join(b"[pod/%s] %s\n" % (pod, line) for line in text.splitlines())))
    if kept and kept[0][0] > kept[-1][0]:
        kept.reverse()
    return b"".join(lines for _, lines in sorted(kept, key=lambda each: each[0]))
