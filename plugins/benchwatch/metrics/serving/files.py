"""Finds load generators' results in a file or folder."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchwatch.metrics.formats.cloud_logging import is_export
from benchwatch.metrics.formats.lines import json_object
from benchwatch.metrics.serving import aiperf, bench_serving
from benchwatch.metrics.serving.report import Report
from benchwatch.model.errors import InputError
from benchwatch.model.fields import dig
from benchwatch.model.files import files_under

_NEXT_OBJECT = re.compile(r"\s*(?=\{)")
_MAX_RESULT_BYTES = 512 * 2**20
# A trainer's log of JSON lines has none of these keys near its start, and so is never loaded whole.
_RESULT_KEY = re.compile(r'"(completed|(error_)?request_count|(request|output)_throughput)"')
_KEY_WITHIN_BYTES = 8 * 2**20
# aiperf repeats its summary, in the same file name, for each phase and for each aggregate.
_NOT_RESULTS = {"phases", "aggregate", "sweep_aggregate", "inputs.json", "profile_export_raw.jsonl"}


def read_reports(path: Path) -> list[Report]:
    """Return a report for each result in a file or folder. Files of any other kind are ignored."""
    if not path.is_dir():
        return _read_file(path) if path.is_file() else []
    files = [file for file in files_under(path) if not _NOT_RESULTS & set(file.relative_to(path).parts)]
    files = [file for file in files if file.name != aiperf.RECORDS or not file.with_name(aiperf.SUMMARY).exists()]
    return [report for file in files if file.suffix in (".json", ".jsonl") for report in _read_file(file)]


def _read_file(file: Path) -> list[Report]:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            head = text.read(4096)
            text.seek(0)
            if not head.lstrip().startswith("{") or '"perf/' in head or is_export(head.encode()):
                return []
            if '"metadata"' in head and '"request_start_ns"' in head:
                reports = [_from_records(map(json_object, text))]
            elif not _RESULT_KEY.search(start := text.read(_KEY_WITHIN_BYTES)):
                return []
            else:
                found = (
                    aiperf.read_summary(each) or bench_serving.read_result(each)
                    for each in _objects(file, start + text.read(_MAX_RESULT_BYTES))
                )
                reports = [report for report in found if report]
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{file} is like a load generator's result, but of an unknown layout: {error!r}") from None
    for report in reports:
        report.source = str(file)
    return reports


def _objects(file: Path, text: str) -> Iterator[dict[str, Any]]:
    """Yield each JSON object in the text. There may be several, because SGLang appends one for each run."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NEXT_OBJECT.match(text, end):
        try:
            found, end = decoder.raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            if any(f'"{key}"' in text for key in ("request_throughput", "output_throughput")):
                raise InputError(f"{file} is cut short or is not whole JSON: {error}") from None
            return
        yield found


def _from_records(records: Iterator[dict[str, Any]]) -> Report:
    measured = (each for each in records if each and dig(each, "metadata", "benchmark_phase") != "warmup")
    outcomes = Counter(aiperf.describe_error(each["error"]) if each.get("error") else "" for each in measured)
    return aiperf.without_summary(outcomes.pop("", 0), outcomes.most_common())
