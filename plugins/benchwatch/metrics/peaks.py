"""The dense peak TFLOP/s of one GPU. Datasheets headline the sparse peak, which is twice as high."""

import re
from collections.abc import Mapping

from benchwatch.model.site import ANY_PRECISION

_PEAKS: dict[str, dict[int, float]] = {  # by bits of precision
    "a100": {16: 312},
    "h100": {16: 989, 8: 1979},
    "h200": {16: 989, 8: 1979},
    "b200": {16: 2250, 8: 4500, 4: 9000},
    "b300": {16: 2250, 8: 4500, 4: 13500},
    "gb200": {16: 2500, 8: 5000, 4: 10000},
    "gb300": {16: 2500, 8: 5000, 4: 15000},
    "l4": {16: 121, 8: 242},
}
_MACHINE_TYPES = {"a3mega": "h100", "a3ultra": "h200", "a4": "b200", "a4x": "gb200", "a4xmax": "gb300"}
# PCIe and NVL cards are slower than the SXM ones above, so those words are not dropped.
_DECORATION = re.compile(r"nvidia|tesla|mega|sxm\d?|hbm\d?e?|\d+gb")


def precision_bits(precision: str) -> int | None:
    match = re.fullmatch(r"(?:nv|mx)?(?:fp|bf|bfloat|float)(4|8|16|32)(?:[_-]?[a-z]\w*)?", precision.lower())
    return int(match[1]) if match else None


def gpu_family(gpu: str) -> str:
    """Return the short name, such as `h100`, of a GPU's product name, node label or machine type."""
    words = re.split(r"[\s_-]+", gpu.lower())
    return _MACHINE_TYPES.get("".join(words)) or "".join(w for w in words if not _DECORATION.fullmatch(w))


def peak_tflops(gpu: str | None, precision: str | None, stated: Mapping[str, float]) -> float | None:
    """Return the peak that the site states, or else the GPU's own. It is None for an unknown GPU or precision."""
    bits = precision_bits(precision) if precision else None
    alike = [name for name in stated if bits and precision_bits(name) == bits]
    for name in (precision, *alike, ANY_PRECISION):
        if name and name in stated:
            return stated[name]
    if not gpu or not bits:
        return None
    return _PEAKS.get(gpu_family(gpu), {}).get(bits)
