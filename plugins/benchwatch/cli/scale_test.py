"""`benchwatch scale-test`."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from benchwatch.cli import options
from benchwatch.cli.options import Exit, print_json, print_stderr, write_file
from benchwatch.model.errors import InputError


def scale_test(
    url: Annotated[str, Option(help="The server's URL, as this machine reaches it.")],
    model: Annotated[str, Option(help="The model's name in requests.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for summary.json, the rows and the load generator's files.")
    ],
    isl: Annotated[int | None, Option(help="The number of input tokens in a request. Defaults to 4000.")] = None,
    osl: Annotated[int | None, Option(help="The number of output tokens in a request. Defaults to 150.")] = None,
    phase: Annotated[
        list[str] | None,
        Option(
            metavar="NAME:RATE:DURATION[:ROLE=N,...]", help="A phase to run instead of the standard three. Repeatable."
        ),
    ] = None,
    pause: Annotated[
        str | None, Option(metavar="DURATION", help="The pause after each phase. Defaults to 30s.")
    ] = None,
    start: Annotated[
        str | None,
        Option(metavar="ROLE=N,...", help="The replicas expected at the start. Defaults to prefill=1,decode=1."),
    ] = None,
    max_flaps: Annotated[
        int | None, Option(help="Fail a phase whose scaling changes direction more often than this.")
    ] = None,
    selector: Annotated[
        str | None,
        Option(help="A label selector for the server's pods. Defaults to the namespace's only Dynamo graph."),
    ] = None,
    role_label: Annotated[str | None, Option(help="The pod label that names a pod's role.")] = None,
    namespace: Annotated[str | None, Option(help="The namespace of the server's pods. Defaults to 'default'.")] = None,
    context: Annotated[str | None, Option(help="The kubeconfig context to use. Defaults to the current one.")] = None,
    tokenizer: Annotated[
        str | None, Option(help="The tokenizer's Hugging Face name or folder. Defaults to --model.")
    ] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="VARIABLE", help="The environment variable that holds the server's API key.")
    ] = None,
    generator: Annotated[str | None, Option(help="The load generator: aiperf (the default) or genai-perf.")] = None,
    program: Annotated[
        str | None, Option(metavar="PATH", help="The load generator's executable, if it is not on PATH.")
    ] = None,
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
    write_file(file := out / "summary.json", "", "--out")  # Empty it, so that no earlier result is left there.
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
        print_stderr(line)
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
