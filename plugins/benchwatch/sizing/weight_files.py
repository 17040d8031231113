"""Picks one copy of a model's weights from its files. The index is not read, as its total can be twice too high."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
_NOT_WEIGHTS = re.compile(r"adapter|training_args|optimizer|scheduler|rng_state|tokenizer|openvino|coreml|onnx")
_ANOTHER_COPY = re.compile(r"^consolidated|\.(fp|bf)\d+[.-]")


def one_copy(sizes: Mapping[str, int]) -> dict[str, int]:
    """Return the files of one copy of the weights, with their sizes, or an empty dict if there are none.

    It prefers the copy nearest to the top folder, and then the earliest format in `SUFFIXES`.
    """
    copies: dict[tuple[int, int, bool, str], dict[str, int]] = defaultdict(dict)
    for name, size in sizes.items():
        path = PurePosixPath(name)
        if path.suffix in SUFFIXES and not _NOT_WEIGHTS.search(name):
            is_another = bool(_ANOTHER_COPY.search(path.name))
            copies[len(path.parts), SUFFIXES.index(path.suffix), is_another, str(path.parent)][name] = size
    return copies[min(copies)] if copies else {}


def why_incomplete(copy: Mapping[str, int]) -> str | None:
    """Return a message if some shards of the weights are missing or empty, and otherwise None."""
    expected = max((int(found[1]) for name in copy if (found := re.search(r"\d-of-(\d+)", name))), default=0)
    present = sum(map(bool, copy.values()))
    return (
        f"only {present} of {max(expected, len(copy))} weight files are there"
        if present < max(expected, len(copy))
        else None
    )
