"""A digest as plain text, as Slack's blocks and as HTML. Users' text is never markup in any of them."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from textwrap import shorten
from typing import Any, NamedTuple

from benchwatch.model.events import DagRun, Digest, Event
from benchwatch.model.links import airflow_run_url, browser_url

# Slack takes 50 blocks of 3,000 characters, and an item is two.
_MAX_ITEMS, _MAX_LINES, _MAX_LINE_LENGTH = 20, 7, 380


class _Item(NamedTuple):
    headline: str
    lines: list[str]
    links: dict[str, str]


def title_of(digest: Digest) -> str:
    first, *others = dict.fromkeys(news.headline for news in digest.news)
    more = f", and {len(others)} more" if others else ""
    return shorten(f"benchwatch {digest.campaign} {digest.date}: {first}{more}", 250, placeholder="...")


def _run_url(run: DagRun, airflow_url: str) -> str:
    return airflow_run_url(airflow_url, run.dag_id, run.run_id)


def _links(news: Event, airflow_url: str) -> dict[str, str]:
    links = {"Airflow run": _run_url(news.dag_run, airflow_url)} if news.dag_run else {}
    if news.artifacts and news.artifacts.startswith("gs://"):
        links["Artifacts"] = str(browser_url(news.artifacts))
    return links


def _grouped(news: Sequence[Event]) -> dict[str, list[Event]]:
    grouped = defaultdict(list)
    for each in news:
        grouped[each.headline].append(each)
    return grouped


def _items(digest: Digest, airflow_url: str, most_lines: int | None = None) -> list[_Item]:
    items = []
    for headline, own in _grouped(digest.news).items():
        lines = list(dict.fromkeys(news.line for news in own))
        if most_lines and len(lines) > most_lines:
            lines[most_lines:] = [f"and {len(lines) - most_lines} more"]
        items.append(_Item(headline, lines, _links(own[0], airflow_url)))
    return items


def _footer(digest: Digest, airflow_url: str) -> _Item:
    links = {"This campaign's run": _run_url(digest.dag_run, airflow_url)} if digest.dag_run else {}
    return _Item(f"Open regressions among these recipes: {digest.open_regressions}", [], links)


def as_text(news: Sequence[Event]) -> str:
    return "\n".join(
        "\n  ".join([headline, *dict.fromkeys(each.line for each in own)]) for headline, own in _grouped(news).items()
    )


def as_html(digest: Digest, airflow_url: str) -> str:
    parts = []
    for item in (*_items(digest, airflow_url), _footer(digest, airflow_url)):
        lines = "".join(f"<li>{escape(line)}</li>" for line in item.lines)
        links = " | ".join(f'<a href="{escape(url)}">{escape(name)}</a>' for name, url in item.links.items())
        parts.append(f"<h3>{escape(item.headline)}</h3>\n{f'<ul>{lines}</ul>' if lines else ''}\n<p>{links}</p>")
    return "\n".join(parts)


def as_slack(digest: Digest, airflow_url: str) -> dict[str, Any]:
    """`text` is what a notification shows."""
    items = _items(digest, airflow_url, _MAX_LINES)
    if len(items) > _MAX_ITEMS:
        items[_MAX_ITEMS:] = [_Item(f"And {len(items) - _MAX_ITEMS} more, which the judge task's log has", [], {})]
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(f"benchwatch {digest.campaign} {digest.date}")}]
    for item in (*items, _footer(digest, airflow_url)):
        lines = [item.headline[:200], *(f"• {line[:_MAX_LINE_LENGTH]}" for line in item.lines)]
        blocks.append({"type": "section", "text": _plain("\n".join(lines))})
        if links := [{"type": "mrkdwn", "text": f"<{url}|{name}>"} for name, url in item.links.items()]:
            blocks.append({"type": "context", "elements": links})
    return {"text": escape(title_of(digest), quote=False), "blocks": blocks}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": escape(text, quote=False)[:3000], "emoji": False}
