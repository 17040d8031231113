"""`benchwatch scale-test`."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from benchwatch.cli import options
from benchwatch.cli.options import Exit, print_json, tell, write_file
from benchwatch.model.errors import InputError


def scale_test(
    url: Annotated[str, Option(help="The endpoint, as this machine reaches it.")],
    model: Annotated[str, Option(help="Its name in requests.")],
    out: Annotated[Path, Option(metavar="DIR", help="For summary.json, the rows and the generator's files.")],
    isl: Annotated[int | None, Option(help="Input tokens; 4000.")] = None,
    osl: Annotated[int | None, Option(help="Output tokens; 150.")] = None,
    phase: Annotated[
        list[str] | None,
        Option(metavar="NAME:RATE:DURATION[:ROLE=N,...]", help="Instead of the standard's. Repeatable."),
    ] = None,
    pause: Annotated[str | None, Option(metavar="DURATION", help="After each phase; 30s.")] = None,
    start: Annotated[str | None, Option(metavar="ROLE=N,...", help="Expected at first; prefill=1,decode=1.")] = None,
    max_flaps: Annotated[int | None, Option(help="Fail a phase with more.")] = None,
    selector: Annotated[str | None, Option(help="The server's pods; else the namespace's one Dynamo graph's.")] = None,
    role_label: Annotated[str | None, Option(help="The pods' label that names their role.")] = None,
    namespace: Annotated[str | None, Option(help="Theirs; default.")] = None,
    context: Annotated[str | None, Option(help="In your kubeconfig; else the current one.")] = None,
    tokenizer: Annotated[str | None, Option(help="A Hugging Face name or a folder; else the model.")] = None,
    api_key_env: Annotated[str | None, Option(metavar="VARIABLE", help="It holds the endpoint's key.")] = None,
    generator: Annotated[str | None, Option(help="aiperf or genai-perf; aiperf.")] = None,
    program: Annotated[str | None, Option(metavar="PATH", help="That generator, if it is not on PATH.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Raise the load on a running server in phases, and check that its autoscaler follows."""
    import asyncio

    from rich.console import Console

    from benchwatch.campaigns.inline_runner import Session
    from benchwatch.campaigns.scale_test import scale_test_run, summary_of
    from benchwatch.cli.run_specs import request_for
    from benchwatch.clusters.access import ambient_access
    from benchwatch.report.table import print_rows
    from benchwatch.steps.prepare import prepare

    load = {"isl": isl, "osl": osl, "pause": pause, "tokenizer": tokenizer, "generator": generator}
    pods = {"selector": selector, "role_label": role_label, "namespace": namespace, "context": context}
    given = {
        "endpoint": url,
        "model": model,
        "api_key": {"env": api_key_env} if api_key_env else None,
        "load": {**load, "phases": [_phase(each) for each in phase] if phase else None},
        "scaling": {**pods, "max_flaps": max_flaps, "replicas": None if start is None else _replicas(start, "--start")},
    }
    run = asyncio.run(prepare(scale_test_run(out, request_for(), given, program))).run
    ambient_access(context)
    write_file(file := out / "summary.json", "", "--out")  # So that no earlier result is left there.
    session = Session()
    session.run([run])
    judgement = session.judge()
    write_file(file, json.dumps(summary := summary_of(run, judgement.rows), indent=2), "--out")
    if as_json:
        print_json(summary)
    else:
        print_rows(judgement.rows, Console())
        print(f"{'Passed' if summary['passed'] else 'Failed'}. The summary is in {file}")
    for line in judgement.failures:
        tell(line)
    raise typer.Exit(Exit.FAILED if judgement.failures else Exit.FINE)


def _replicas(text: str, option: str) -> dict[str, Any]:
    pairs = [re.fullmatch(r"\s*([\w.-]+)\s*=\s*(\d+)\s*", pair) for pair in text.split(",") if pair.strip()]
    if not all(pairs):
        raise InputError(f"{option}: '{text}' is not like prefill=2,decode=1")
    return {pair[1]: pair[2] for pair in pairs if pair}


def _phase(text: str) -> dict[str, Any]:
    if len(parts := [part.strip() for part in text.split(":")]) not in (3, 4):
        raise InputError(f"--phase: '{text}' is not like high:25:180s or high:25:180s:prefill=2,decode=1")
    name, rate, duration, *expected = parts
    return {
        "name": name,
        "request_rate": rate,
        "duration": duration,
        "replicas": _replicas("".join(expected), "--phase"),
    }
