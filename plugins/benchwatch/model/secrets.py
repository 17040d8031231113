"""Keeps secrets out of rows, logs and artifacts.

A secret is recognised by its name (`hfToken`, `HF_TOKEN`, `--api-key`) or by the shape of its value (`hf_...`). Once a
secret is recognised by name, its value is also masked wherever it appears without the name.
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
# These are not secret: language-model terms, and the names of Kubernetes Secrets, which an error must be able to quote.
_HARMLESS_NAME = re.compile(
    r"(^|_)(per|first|last|next|eos|bos|eod|pad|unk|sep|cls|mask|stop|unexpected)_token$"
    r"|(^|_)(pull|existing|token|key|tls|from|huggingface)_secret$"
)
_VALUE = rb"""(?P<value>\\"[^"\\\n]+\\"|"[^"\n]+"|'[^'\n]+'|[^\s"'\\,;&{}\[\]][^\s"',;&}]*)"""
# Each pattern starts with fixed text, which `re` finds many times faster than an alternation of words.
_ASSIGNMENTS = [
    *(
        re.compile(word + rb"""(?P<sign>\\?["']?[ \t]*[=:][ \t]*)""" + _VALUE)
        for word in (rb"token", rb"pass(?:word|wd|phrase)", rb"secret", rb"key")
    ),
    re.compile(rb"--[a-z][\w.-]{0,60}(?P<sign>[ \t]+)(?!-)" + _VALUE),
]
_NAME = re.compile(rb"[\w.-]+$")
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
    snake_case = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())
    return bool(_SECRET_NAME.search(snake_case)) and not _HARMLESS_NAME.search(snake_case)


def _is_secret(name: str, value: str) -> bool:
    is_a_count = name.lower().endswith("token") and re.fullmatch(r"[\d.]{1,8}", value)
    return is_secret_name(name) and not is_a_count and not _NOT_A_SECRET.fullmatch(value)


def _secret_keys(mapping: dict[Any, Any]) -> set[Any]:
    """Return the keys whose values are secret. That includes a `value` beside a secret `name`, as in a pod's `env`."""
    keys = {key for key in mapping if is_secret_name(str(key)) and _is_secret(str(key), str(mapping[key]))}
    for key, value in mapping.items():
        if re.search(r"(^|\.)name$", str(key)) and is_secret_name(str(value)):
            keys.add(f"{key.removesuffix('name')}value")
    return {key for key in keys if mapping.get(key) and type(mapping[key]) not in (dict, list, bool)}


def find_secrets(data: Any) -> Iterator[str]:
    """Yield the values in parsed YAML, an environment or an argument list whose names mark them as secret."""
    if isinstance(data, dict):
        yield from (str(data[key]).strip() for key in _secret_keys(data))
        if data.get("kind") == "Secret" and isinstance(data.get("stringData"), dict):
            yield from (str(value).strip() for value in data["stringData"].values())
        for value in data.values():
            yield from find_secrets(value)
    elif isinstance(data, list):
        for flag, value in pairwise(data):
            if isinstance(flag, str) and re.fullmatch(r"--?[\w.-]+", flag) and is_secret_name(flag):
                yield from [str(value)] if not str(value).startswith("-") else []
        for value in data:
            yield from find_secrets(value)
    elif isinstance(data, str):
        content = _encode(data)
        yield from (content[start:end].decode(errors="replace") for start, end in _assigned_secrets(content))


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _assigned_secrets(content: bytes) -> list[tuple[int, int]]:
    """Return the start and end of each secret value in `NAME=value`, `"name": "value"` and `--name value`."""
    spans, lowered = [], content.lower()
    for match in (match for pattern in _ASSIGNMENTS for match in pattern.finditer(lowered)):
        name = _NAME.search(content[max(0, match.start() - 60) : match.start("sign")])
        if name and _is_secret(name[0].decode(), match["value"].decode(errors="replace")):
            quote = len(match["value"]) - len(match["value"].lstrip(b"\\\"'"))
            spans.append((match.start("value") + quote, match.end("value") - quote))
    return sorted(spans)


class Scrubber:
    """Masks the given secrets, and anything else that looks like a secret, in bytes, text or nested data."""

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
        kept, position = [], 0
        for start, end in _assigned_secrets(content):
            if start >= position:
                kept.append(content[position:start])
            position = max(position, end)
        return mask.join([*kept, content[position:]])

    def text(self, text: str) -> str:
        return self.raw(_encode(text)).decode(errors="replace")

    def data(self, data: Any) -> Any:
        if isinstance(data, dict):
            hidden = _secret_keys(data) | ({"data", "stringData"} if data.get("kind") == "Secret" else set())
            return {key: MASK if key in hidden else self.data(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.data(value) for value in data]
        return self.text(data) if isinstance(data, str) else data


def without_secrets(data: Any) -> Any:
    """Return a copy of `data` in which each secret that it holds is masked, wherever that value appears."""
    return Scrubber(find_secrets(data)).data(data)
