"""Reads a run's steps, batch size and other training settings from a MaxText or NeMo config."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from benchwatch.model.errors import InputError
from benchwatch.model.fields import StepRange, dig

STEPS_KEYS = ("steps", "trainer.max_steps", "train.train_iters")
# A MaxText config without `steps` runs this many. MaxText's own default is 150,001.
MAXTEXT_STEPS = 15


class Config:
    """A parsed config. All values in `body` are text, and `overrides` holds the command line's values by dotted key."""

    def __init__(self, body: Any, overrides: Mapping[str, str], where: str) -> None:
        self._body, self._overrides, self._where = body, overrides, where

    def text(self, key: str, depth: int = 0) -> str | None:
        """Return the value at a dotted key, following `${other.key}` references, or None if it is not set."""
        value = self._overrides.get(key, dig(self._body, *key.split(".")))
        if not isinstance(value, str) or value.lower() in ("", "null", "~"):
            return None
        if not value.startswith("${"):
            return value
        reference = re.fullmatch(r"\$\{(\w[\w.]*)\}", value)  # Only Hydra can resolve any other kind.
        return self.text(reference[1], depth + 1) if reference and depth < 5 else None

    def number(self, key: str) -> float | None:
        if (text := self.text(key)) is None:
            return None
        with suppress(ValueError):
            if abs(number := float(text)) < 1e12:
                return number
        raise InputError(f"{self._where}: {key} is '{text}', which is not a number")

    def count(self, key: str) -> int | None:
        """Return a whole number, or None if it is missing or below 1. Both frameworks use -1 for no limit."""
        number = self.number(key)
        return round(number) if number and number >= 1 else None

    @property
    def framework(self) -> str | None:
        if any(dig(self._body, key) is not None for key in ("per_device_batch_size", "model_name", "base_config")):
            return "maxtext"
        return "nemo" if dig(self._body, "trainer") else None

    def training(self, gpus: int | None) -> dict[str, Any]:
        """Return the keys of a recipe's `training` section that the config determines."""
        found = self._maxtext(gpus) if self.framework == "maxtext" else self._nemo()
        return {key: value for key, value in found.items() if value}

    def _maxtext(self, gpus: int | None) -> dict[str, Any]:
        each, accumulated = self.number("per_device_batch_size"), self.count("gradient_accumulation_steps") or 1
        skipped = self.number("skip_first_n_steps_for_profiler")
        first, length = 1 if skipped is None else round(skipped), self.count("profiler_steps") or 5
        return {
            "steps": self.count("steps") or MAXTEXT_STEPS,
            "global_batch_size": each and gpus and round(each * gpus) * accumulated,
            "sequence_length": self.count("max_target_length"),
            "optimizer": self.text("opt_type") or "adamw",
            # MaxText also treats the step after the last profiled one as slowed by the profiler.
            "profiler_steps": self.text("profiler") and StepRange(first, first + length + 1),
        }

    def _nemo(self) -> dict[str, Any]:
        first, last = (self.count(f"model.nsys_profile.{end}_step") for end in ("start", "end"))
        is_profiled = str(self.text("model.nsys_profile.enabled")).lower() == "true"
        return {
            "steps": self.count("trainer.max_steps"),
            "global_batch_size": self.count("model.global_batch_size"),
            "sequence_length": self.count("model.data.seq_length") or self.count("model.encoder_seq_length"),
            "optimizer": self.text("model.optim.name"),
            "profiler_steps": is_profiled and first and last and first <= last and StepRange(first, last),
        }
