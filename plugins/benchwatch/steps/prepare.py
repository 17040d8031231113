"""Completes a run's description from what would really be launched, and refuses one that cannot be right."""

from dataclasses import dataclass

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.launchers.base import Preview
from benchwatch.model.errors import InputError
from benchwatch.model.run import Run
from benchwatch.recipes.fingerprint import recipe_parts


@dataclass(frozen=True)
class Prepared:
    run: Run
    launches: str


async def prepare(run: Run) -> Prepared:
    """Needs no cluster."""
    if run.recipe.outputs and run.name not in run.recipe.outputs and run.run_id not in run.recipe.outputs:
        raise InputError("outputs: the path must hold {{ name }}, or one run would be measured by another's files")
    preview = await launcher_for(run, Access()).preview()
    gpus = _gpus(run, preview)
    _check_image(run, preview)
    warnings = [*run.warnings, *_check_budget(run, gpus)]
    run = run.with_recipe(gpus=gpus, launch=preview.launch, image=run.recipe.image or preview.image)
    parts = {**run.fingerprint_parts, **recipe_parts(run), **preview.fingerprint_parts}
    return Prepared(run.with_(nodes=preview.nodes, fingerprint_parts=parts, warnings=warnings), preview.text)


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


def _check_budget(run: Run, gpus: int) -> list[str]:
    budget = run.cluster.gpu_budget
    if budget and gpus > budget:
        raise InputError(f"it needs {gpus} GPUs, but the gpu_budget of '{run.recipe.cluster}' is {budget}")
    return ["gpu_budget limits each run, not the sum of runs that overlap"] if budget else []
