"""Ids and names that are valid everywhere, whatever the recipe or the DAG run is called."""

import hashlib
import json
import re
import unicodedata
from typing import Any

# JobSet pod names and the public GPU charts' suffixes leave this much for a release of up to 1,000 nodes.
MAX_NAME_LENGTH = 37


def digest(value: Any, length: int = 16) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]


def content_digest(content: bytes) -> str:
    """A file's line endings are no change."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def slug(text: str, length: int) -> str:
    """A DNS-1035 label that resembles `text`."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall(r"[a-z0-9]+", plain))
    return (words if words[:1].isalpha() else f"run-{words}")[:length].rstrip("-")


def workload_name(recipe: str, run_id: str, length: int = MAX_NAME_LENGTH) -> str:
    suffix = digest(run_id, min(10, length - 1))
    room = length - len(suffix) - 1
    return f"{slug(recipe, room)}-{suffix}" if room else f"{slug(recipe, 1)}{suffix}"


def natural_order(text: str) -> list[tuple[str, int]]:
    """A sort key that puts `rank2` before `rank10`."""
    return [(word, int(number or -1)) for word, number in re.findall(r"(\D*)(\d{0,18})", text)]
