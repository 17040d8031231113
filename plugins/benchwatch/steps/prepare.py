"""Completes a run's description from what would really be launched, and refuses one that cannot be right."""

import shlex
from dataclasses import dataclass

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.launchers.base import Preview
from benchwatch.load import client_for
from benchwatch.model.errors import InputError
from benchwatch.model.run import Run
from benchwatch.recipes.fingerprint import recipe_parts
from benchwatch.runs.run_state import scrubber_of


@dataclass(frozen=True)
class Prepared:
    run: Run
    launches: str


async def prepare(run: Run, *, launchable: bool = True) -> Prepared:
    """Needs no cluster. A run that is only recorded need not be `launchable` from here."""
    if run.recipe.outputs and run.name not in run.recipe.outputs and run.run_id not in run.recipe.outputs:
        raise InputError("outputs: the path must hold {{ name }}, or one run would be measured by another's files")
    _check_whole_nodes(run, run.recipe.gpus or 0)
    preview = await launcher_for(run, Access()).preview(launchable=launchable)
    gpus = _gpus(run, preview)
    _check_whole_nodes(run, gpus)
    _check_image(run, preview)
    _check_budget(run, max(gpus, run.recipe.most_gpus))
    warnings = [*run.warnings, *preview.warnings]
    run = run.with_recipe(**preview.facts).with_recipe(
        gpus=gpus, launch=preview.launch, image=run.recipe.image or preview.image
    )
    run = run.with_recipe(decode_gpus=run.recipe.decode_gpus or preview.decode_gpus)
    if (run.recipe.decode_gpus or 0) > gpus:
        raise InputError(f"`decode_gpus` is {run.recipe.decode_gpus}, of {gpus} GPUs in all")
    if run.has_server and launchable:
        if not run.recipe.endpoint:
            raise InputError("'endpoint' is required: it cannot be told from what is launched")
        client_for(run, Access()).check()
    parts = {**run.fingerprint_parts, **recipe_parts(run), **preview.fingerprint_parts}
    return Prepared(
        run.with_(nodes=preview.nodes, fingerprint_parts=parts, warnings=warnings),
        preview.text + _sweep(run, launchable),
    )


def _gpus(run: Run, preview: Preview) -> int:
    stated = run.recipe.gpus
    if preview.gpus is None:
        return stated or 0
    if stated not in (None, preview.gpus):
        raise InputError(f"`gpus` is {stated}, but the rendered workload asks for {preview.gpus}")
    return preview.gpus


def _check_image(run: Run, preview: Preview) -> None:
    if preview.runs_the_image:
        return
    raise InputError(
        f"the rendered workload runs {preview.image}, not {run.recipe.image}, so its result would be stored under "
        "the wrong name. Does `set` pass {{ image }} under the key that the chart reads?"
    )


def _check_budget(run: Run, gpus: int) -> None:
    budget = run.cluster.gpu_budget
    if budget and gpus > budget:
        raise InputError(f"it needs {gpus} GPUs, but the gpu_budget of '{run.recipe.cluster}' is {budget}")


def _check_whole_nodes(run: Run, gpus: int) -> None:
    """A server's workers may each take part of a node."""
    each = run.cluster.gpus_per_node
    if each and gpus > each and gpus % each and not run.has_server:
        raise InputError(
            f"{gpus} GPUs do not fill whole nodes of {each}: use {gpus - gpus % each} or {gpus + -gpus % each}"
        )


def _sweep(run: Run, launchable: bool) -> str:
    """As comments, so that what is shown stays a valid manifest."""
    if not run.recipe.load or not launchable:
        return ""
    orders = client_for(run, Access()).orders(run.recipe.load.points, 0)
    commands = (scrubber_of(run).data([*orders["command"], *point["arguments"]]) for point in orders["points"])
    return "".join(f"# {line}\n" for command in commands for line in shlex.join(command).splitlines())
