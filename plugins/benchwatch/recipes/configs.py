"""What a MaxText or NeMo config says about the run that it describes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from benchwatch.model.errors import InputError
from benchwatch.model.fields import StepRange, dig

STEPS_KEYS = ("steps", "trainer.max_steps", "train.train_iters")
# MaxText's own default is 150,001.
MAXTEXT_STEPS = 15


class Config:
    """`body` holds only text, and `overrides` are the command line's, by dotted key."""

    def __init__(self, body: Any, overrides: Mapping[str, str], where: str) -> None:
        self._body, self._overrides, self._where = body, overrides, where

    def text(self, key: str, depth: int = 0) -> str | None:
        value = self._overrides.get(key, dig(self._body, *key.split(".")))
        if not isinstance(value, str) or value.lower() in ("", "null", "~"):
            return None
        if not value.startswith("${"):
            return value
        reference = re.fullmatch(r"\$\{(\w[\w.]*)\}", value)  # Any other kind is Hydra's to work out.
        return self.text(reference[1], depth + 1) if reference and depth < 5 else None

    def number(self, key: str) -> float | None:
        if (text := self.text(key)) is None:
            return None
        with suppress(ValueError):
            if abs(number := float(text)) < 1e12:
                return number
        raise InputError(f"{self._where}: {key} is '{text}', which is not a number")

    def count(self, key: str) -> int | None:
        """None for -1, which both frameworks take for no limit."""
        number = self.number(key)
        return round(number) if number and number >= 1 else None

    @property
    def framework(self) -> str | None:
        if any(dig(self._body, key) is not None for key in ("per_device_batch_size", "model_name", "base_config")):
            return "maxtext"
        return "nemo" if dig(self._body, "trainer") else None

    def training(self, gpus: int | None) -> dict[str, Any]:
        """Keys of a recipe's `training`."""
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
            # MaxText counts the step after the profiler's last as disturbed too.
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
