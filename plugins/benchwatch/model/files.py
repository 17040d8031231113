"""What is known of any workload's files: which are too bulky to fetch or read, and a terminal's codes in them."""

import re
from pathlib import Path
from typing import Literal

from benchwatch.model.names import natural_order

COLOUR = r"\x1b\[[0-9;?]*[A-Za-z]"
XPLANE_SUFFIX = ".xplane.pb"
_PROFILE = re.compile(r"\.(xplane\.pb|nsys-rep|qdrep|qdstrm|ncu-rep|trace\.json(\.gz)?)$")
_CHECKPOINT = re.compile(r"(^|/)(checkpoints?|ckpts?)/|\.(ckpt|distcp|safetensors|pt|pth|nemo|gguf)$")


def stays_inside(path: str) -> bool:
    """An object's name is the workload's to choose, and may be `../../.bashrc`."""
    return all(part not in ("", ".", "..") for part in path.split("/"))


def bulk_kind(relative_path: str) -> Literal["checkpoint", "profile"] | None:
    if _PROFILE.search(relative_path):
        return "profile"
    return "checkpoint" if _CHECKPOINT.search(relative_path) else None


def files_under(folder: Path, *, links: bool = False) -> list[Path]:
    """Links are left out unless asked for: a workload's link could point anywhere on this machine."""
    found = [path for path in folder.rglob("*") if path.is_file() and (links or not path.is_symlink())]
    return sorted(found, key=lambda path: natural_order(str(path)))
