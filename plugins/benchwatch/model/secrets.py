"""Keeps secrets out of rows, logs and artifacts.

A secret is known by the name it is given (`hfToken`, `HF_TOKEN`, `--api-key`) or by its shape (`hf_...`).
One that is known by name is then also hidden wherever its bare value turns up.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

MASK = "***"

_SECRET_NAME = re.compile(
    r"(token|password|passwd|passphrase|secret|(api|access|secret|private|account|fernet)_?key|kube_config)$"
)
# Vocabulary of language models, and the names of Kubernetes Secrets, which a failure must be able to quote.
_HARMLESS_NAME = re.compile(
    r"(^|_)(per|first|last|next|eos|bos|eod|pad|unk|sep|cls|mask|stop|unexpected)_token$"
    r"|(^|_)(pull|existing|token|key|tls|from)_secret$"
)
# Starts at the name's last word, not its first letter: that keeps it linear on a gigabyte of log.
_ASSIGNMENT = re.compile(
    rb"(?i:token|passw(?:or)?d|passphrase|secret|key)(?P<sign>\\?[\"']?[ \t]*[=:][ \t]*|[ \t]+)"
    rb"(?P<value>\\\"[^\"\\\n]+\\\"|\"[^\"\n]+\"|'[^'\n]+'|[^\s\"'\\,;&{}\[\]][^\s\"',;&]*)"
)
_NAME_START = re.compile(rb"[\w.-]*$")
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rb"hf_[A-Za-z0-9]{30,}",
        rb"gh[pousr]_[A-Za-z0-9]{30,}",
        rb"nvapi-[\w-]{30,}",
        rb"ya29\.[\w.-]{20,}",
        rb"AIza[\w-]{35}",
        rb"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
        rb"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]{1,8000}?-----END [A-Z ]*PRIVATE KEY-----",
    )
]
_AFTER_PREFIX = [re.compile(rb"(Bearer )[\w.~+/=-]{12,}"), re.compile(rb"(://[^\s/:@]*:)[^\s/@]+(?=@)")]
_NOT_A_SECRET = re.compile(r"(?i)none|null|true|false|\*+|''|\"\"")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def _secret_keys(mapping: dict[Any, Any]) -> set[Any]:
    """Also the `value` beside a secret `name`, as in a pod's environment or `env[0].value`."""
    keys = {key for key in mapping if is_secret_name(str(key))}
    for key, value in mapping.items():
        if re.search(r"(^|\.)name$", str(key)) and is_secret_name(str(value)):
            keys.add(f"{key.removesuffix('name')}value")
    return {key for key in keys if mapping.get(key) and type(mapping[key]) not in (dict, list, bool)}


def find_secrets(data: Any) -> Iterator[str]:
    """The values in parsed YAML, an environment or an argument list whose names say that they are secret."""
    if isinstance(data, dict):
        yield from (str(data[key]) for key in _secret_keys(data))
        for value in data.values():
            yield from find_secrets(value)
    elif isinstance(data, list):
        for flag, value in pairwise(data):
            if isinstance(flag, str) and re.fullmatch(r"--?[\w.-]+", flag) and is_secret_name(flag):
                yield from [str(value)] if not str(value).startswith("-") else []
        for value in data:
            yield from find_secrets(value)
    elif isinstance(data, str):
        for match in _ASSIGNMENT.finditer(_encode(data)):
            if _assigns_a_secret(match):
                yield match["value"].decode(errors="replace").strip("\\\"'")


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _assigns_a_secret(match: re.Match[bytes]) -> bool:
    before = _NAME_START.search(match.string[max(0, match.start() - 60) : match.start()])
    name = (before[0] if before else b"") + match.string[match.start() : match.start("sign")]
    value = match["value"].decode(errors="replace")
    if not match["sign"].strip() and (not name.startswith(b"--") or value.startswith("-")):
        return False  # Prose, such as: secret "hf" not found.
    return is_secret_name(name.decode()) and not _NOT_A_SECRET.fullmatch(value)


def _mask_assignment(match: re.Match[bytes]) -> bytes:
    if not _assigns_a_secret(match):
        return match[0]
    value = match["value"]
    quote = value[: len(value) - len(value.lstrip(b"\\\"'"))]
    return match.string[match.start() : match.start("value")] + quote + MASK.encode() + quote


class Scrubber:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        # A short or numeric value would also match parts of step times.
        distinctive = {text for text in secrets if len(text) >= 6 and not re.fullmatch(r"[\d.]{,17}", text)}
        self.secrets = sorted(distinctive, key=len, reverse=True)

    def raw(self, content: bytes) -> bytes:
        mask = MASK.encode()
        for secret in self.secrets:
            content = content.replace(_encode(secret), mask)
        for shape in _SHAPES:
            content = shape.sub(mask, content)
        for pattern in _AFTER_PREFIX:
            content = pattern.sub(rb"\1" + mask, content)
        return _ASSIGNMENT.sub(_mask_assignment, content)

    def text(self, text: str) -> str:
        return self.raw(_encode(text)).decode(errors="replace")

    def data(self, data: Any) -> Any:
        if isinstance(data, dict):
            hidden = _secret_keys(data)
            return {key: MASK if key in hidden else self.data(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.data(value) for value in data]
        return self.text(data) if isinstance(data, str) else data


def without_secrets(data: Any) -> Any:
    return Scrubber(find_secrets(data)).data(data)
