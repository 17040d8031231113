"""Describes a run from the plain arguments of a hand-written DAG, which Airflow has filled in already."""

import re
from pathlib import Path
from typing import Any

from benchwatch.model.names import split_image
from benchwatch.model.recipe import Recipe
from benchwatch.model.run import Identity, Request, Run
from benchwatch.model.site import Site
from benchwatch.model.validation import validated
from benchwatch.recipes.fingerprint import launch_parts


def describe(settings: dict[str, Any], site: Site, request: Request, where: str, folder: Path) -> Run:
    recipe = validated(Recipe, {"kind": "training", **settings}, where, folder)
    return Run(
        **dict(Identity.of(request, recipe.name, recipe.image, site.artifacts)),
        request=request,
        recipe=recipe,
        cluster=site.cluster(recipe.cluster, where),
        results=site.results,
        source_folder=str(folder),
    )


def with_launch(run: Run, launch: dict[str, Any], outputs: str | None, where: str) -> Run:
    settings = {**run.recipe.model_dump(mode="json"), "launch": launch, "outputs": outputs}
    run = run.with_(recipe=validated(Recipe, settings, where, Path(run.source_folder)))
    given = run.recipe.model_dump(mode="json", exclude_none=True)["launch"]
    sections = {
        "launch": {"command": given["command"]} if "command" in given else {},
        "launch.env": given["env"],
        "launch.helm.set": given.get("helm", {}).get("set", {}),
    }
    parts: dict[str, str] = {}
    for section, values in sections.items():
        parts |= launch_parts(run, section, _without_the_run(values, run))
    return run.with_(fingerprint_parts=parts)


def _without_the_run(data: Any, run: Run) -> Any:
    """The templates are gone, so what differs between the runs of a series is known by its value."""
    if isinstance(data, dict):
        return {key: _without_the_run(value, run) for key, value in data.items()}
    if isinstance(data, list):
        return [_without_the_run(value, run) for value in data]
    if not isinstance(data, str):
        return data
    image, date = run.recipe.image, run.request.date
    own = [run.artifacts, run.workload_folder, run.run_id, run.name, image, *split_image(image or "")]
    for value in filter(None, [*own, date.isoformat(), f"{date:%Y%m%d}"]):
        data = re.sub(rf"(?<![A-Za-z0-9.]){re.escape(value)}(?![A-Za-z0-9])", "{}", data)
    return data
