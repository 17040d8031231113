"""Translates the `--profiler` text of Dynamo's Slurm submit script into a recipe's `load`."""

import re
from typing import Any

from benchwatch.model.errors import suggest
from benchwatch.model.fields import dig

EXAMPLE = "type=vllm; isl=8192; osl=1024; concurrencies=16x2048; req-rate=inf"
_GENERATORS = {"vllm": "vllm", "sglang": "sglang", "gap": "aiperf", "manual": None}
_KEYS = ("type", "isl", "osl", "concurrencies", "req-rate")
_ROUNDS = 5


def load_from(text: str) -> dict[str, Any] | None:
    """Return the `load` keys that a profiler text stands for, or None for the type `manual`, which sends no load."""
    given = _pairs(text)
    kind = given.get("type", None if given else "manual")
    if kind is None:
        raise ValueError(f"'type' is required, as in '{EXAMPLE}'")
    if kind not in _GENERATORS:
        raise ValueError(f"unknown type '{kind}'. Known: {', '.join(_GENERATORS)}.")
    if kind == "manual":
        return None
    if missing := [key for key in ("isl", "osl", "concurrencies") if key not in given]:
        raise ValueError(f"the type {kind} needs {', '.join(missing)}, as in '{EXAMPLE}'")
    return {
        "generator": _GENERATORS[kind],
        "endpoint_type": "chat" if kind == "gap" else "completions",
        "isl": _count("isl", given["isl"]),
        "osl": _count("osl", given["osl"]),
        "concurrency": [_count("concurrencies", each.strip()) for each in given["concurrencies"].split("x")],
        "request_rate": _rates(given.get("req-rate", "inf")),
        "rounds": _ROUNDS,
    }


def with_profiler_as_load(recipe: Any) -> Any:
    """Return the raw recipe with its `launch.slurm.profiler`, if any, replaced by the equivalent keys of `load`."""
    if not (text := dig(recipe, "launch", "slurm", "profiler")):
        return recipe
    try:
        if (load := load_from(str(text))) is None:
            raise ValueError("`manual` measures nothing; to hold nodes, use `benchwatch slurm`")
        stated_load = recipe.get("load") or {}
        if not isinstance(stated_load, dict):
            return recipe
        if duplicates := [key for key in load if stated_load.get(key) is not None]:
            raise ValueError(f"it sets load.{duplicates[0]}, which is given too")
    except ValueError as error:
        raise ValueError(f"launch.slurm.profiler: {error}") from None
    launch = {**recipe["launch"], "slurm": {**recipe["launch"]["slurm"], "profiler": None}}
    return {**recipe, "launch": launch, "load": {**stated_load, **load}}


def _pairs(text: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for part in filter(str.strip, text.lower().split(";")):
        key, equals, value = map(str.strip, part.partition("="))
        key = key.replace("_", "-")
        if not equals or "=" in value:
            raise ValueError(f"'{part.strip()}' is not one key=value. Write it like '{EXAMPLE}'")
        if key not in _KEYS:
            raise ValueError(f"unknown key '{key}'. {suggest(key, _KEYS)}")
        if key in pairs:
            raise ValueError(f"'{key}' is given twice")
        pairs[key] = value
    return pairs


def _count(key: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        hint = "; several are written like 16x2048" if key == "concurrencies" else ""
        raise ValueError(f"{key}: '{text}' is not a whole number above 0{hint}")
    return int(text)


def _rates(text: str) -> list[float]:
    if text == "inf":
        return []
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not float(text):
        raise ValueError(f"req-rate: '{text}' is neither inf nor a number above 0, like 0.5")
    return [float(text)]
