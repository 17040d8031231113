"""The arguments of `helm install` and `helm template`, such that every value arrives as it was typed."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from benchwatch.clusters.programs import run_program
from benchwatch.launchers.helm.chart import chart_digest, fetch_chart
from benchwatch.launchers.kubernetes import stamp
from benchwatch.launchers.kubernetes.manifest import stamp_arguments
from benchwatch.model.errors import InputError
from benchwatch.model.names import digest
from benchwatch.model.recipe import Helm
from benchwatch.model.run import Run
from benchwatch.model.secrets import MASK, Scrubber, find_secrets, without_secrets
from benchwatch.recipes.documents import read_text

_PLUGIN = "benchwatch-stamp"


@dataclass(frozen=True)
class Staged:
    chart: Path
    arguments: list[str]
    env: dict[str, str]
    fingerprint_parts: dict[str, str]
    scrubber: Scrubber


@asynccontextmanager
async def staged(run: Run, helm: Helm) -> AsyncIterator[Staged]:
    """Files are passed as copies: Helm splits paths at commas, and a script must lose its CRLF."""
    with TemporaryDirectory(prefix="benchwatch-helm-") as name:
        scratch = Path(name)

        def copy(text: str, file: str) -> Path:
            (scratch / file).write_text(text, encoding="utf-8")
            return scratch / file

        values = [read_text(Path(path)) for path in helm.values]
        files = {key: read_text(Path(path)) for key, path in helm.set_file.items()}
        parsed = [_parse_values(text, path) for text, path in zip(values, helm.values, strict=True)]
        chart = await fetch_chart(helm, scratch)
        renderer, env = await _post_renderer(run, scratch)
        arguments = [
            *(f"--values={copy(text, f'values-{index}.yaml')}" for index, text in enumerate(values)),
            *(set_argument(key, value) for key, value in helm.set.items()),
            *(f"--set-file={key}={copy(text, digest(key))}" for key, text in files.items()),
            *renderer,
            *("--", run.name, str(chart)),
        ]
        parts = {
            "launch.helm.chart": chart_digest(chart),
            "launch.helm.values": digest(without_secrets(parsed)),
        }
        for key, text in without_secrets(files).items():
            if text != MASK:
                parts[f"launch.helm.set_file.{key}"] = digest(_meaning_of(text, helm.set_file[key]))
        secrets = find_secrets([run.recipe.model_dump(mode="json"), parsed, files])
        yield Staged(chart, arguments, env, parts, Scrubber(secrets))


def set_argument(key: str, value: Any) -> str:
    # JSON would make an integer a float, which a template prints as 1e+06.
    if isinstance(value, int) or value is None:
        return f"--set={key}={json.dumps(value)}"
    return f"--set-json={key}={json.dumps(value)}"


def _parse_values(text: str, path: str) -> Any:
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        # The parser's own message would quote the line, and so perhaps a token.
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{where}: {getattr(error, 'problem', 'not valid YAML')}") from None


def _meaning_of(text: str, path: str) -> Any:
    """A comment in a config is no change."""
    with suppress(yaml.YAMLError):
        if path.endswith((".yaml", ".yml", ".json")):
            return yaml.load(text, yaml.BaseLoader)
    return text


async def _post_renderer(run: Run, scratch: Path) -> tuple[list[str], dict[str, str]]:
    words = ["-P", stamp.__file__, *stamp_arguments(run)]
    arguments = [f"--post-renderer-args={word}" for word in words]
    if (await run_program(["helm", "version", "--short"])).startswith("v3"):
        return [f"--post-renderer={sys.executable}", *arguments], {}
    # Helm 4 takes only a plugin. Its command is split at spaces, so the interpreter goes among the arguments.
    plugin = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": _PLUGIN,
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": "env", "args": [sys.executable]}]},
    }
    folder = scratch / "plugins" / _PLUGIN
    folder.mkdir(parents=True)
    (folder / "plugin.yaml").write_text(json.dumps(plugin))
    return [f"--post-renderer={_PLUGIN}", *arguments], {"HELM_PLUGINS": str(folder.parent)}
