"""Renders the views as HTML. Jinja escapes every value, and nothing here marks one as safe."""

import json
import re
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchwatch.judging.status import Concern, label_of
from benchwatch.model.images import short_image
from benchwatch.model.row import Row
from benchwatch.report.charts import Chart
from benchwatch.report.metrics import title_of, written
from benchwatch.report.views.overview import STATUSES

Link = Callable[..., str | None]
"""From a view's name and its parameters to its address; None if there is no such page."""

_HERE = Path(__file__).parent
ASSETS = {
    "style.css": _HERE / "static/style.css",
    "page.js": _HERE / "static/page.js",
    "plotly.js": files("plotly") / "package_data/plotly.min.js",
}
_SIGNS = {
    "regressed": "▼",
    "worse": "▼",
    "failed": "✕",
    "invalid": "✕",
    "SLO missed": "!",
    "suspect": "?",
    "cluster changed": "≈",
    "cluster_changed": "≈",
    "silent": "…",
}
_SIGNS |= {"improved": "▲", "better": "▲", "steady": "✓", "ok": "✓"}
_LEAST_SPAN = 0.1  # A sparkline spans at least this share of its values, so that noise does not look like a cliff.


def _sparkline(values: Sequence[float]) -> list[tuple[float, float]]:
    """Return the points in a box of 120 by 24."""
    middle = (max(values) + min(values)) / 2
    span = max(max(values) - min(values), _LEAST_SPAN * abs(middle)) or 1
    step = 114 / max(1, len(values) - 1)
    return [
        (round(117 - step * back, 1), round(12 - 18 * (value - middle) / span, 1))
        for back, value in enumerate(values[::-1])
    ]


def _brief(words: str | None, row: Row | Concern | None) -> str:
    """Return the text without the registry before each of the recipe's images."""
    registry = ((row and row.image) or "").rpartition("/")[0]
    return (words or "").replace(f" {registry}/", " ").removeprefix(f"{registry}/") if registry else words or ""


def _capitalised(text: str) -> str:
    """Start a sentence with a capital, unless it starts with a name such as `p99` or `peak_memory_gb`."""
    return text if re.match(r"\w*[\d_]", text) else text[:1].upper() + text[1:]


def _figure(chart: Chart) -> str:
    return json.dumps({"data": chart.data, "layout": chart.layout}, separators=(",", ":"))


_JINJA = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: "" if value is None else value,
)
_JINJA.filters |= {
    "image": short_image,
    "brief": _brief,
    "label": label_of,
    "metric": title_of,
    "sparkline": _sparkline,
    "figure": _figure,
    "signed": lambda share: "" if share is None else f"{share:+.1%}",
    "sentence": _capitalised,
}
_JINJA.globals |= {"written": written, "SIGNS": _SIGNS, "STATUSES": STATUSES}


def render(template: str, link: Link, **values: Any) -> str:
    return _JINJA.get_template(f"{template}.html").render(link=link, **values)
