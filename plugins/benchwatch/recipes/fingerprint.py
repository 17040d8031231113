"""The keys of a recipe that make two results comparable. A launcher adds the contents of its files."""

from collections.abc import Mapping
from typing import Any

from benchwatch.model.names import digest
from benchwatch.model.run import Run
from benchwatch.model.secrets import MASK, Scrubber, find_secrets


def recipe_parts(run: Run) -> dict[str, str]:
    recipe, training = run.recipe, run.recipe.training
    parts = {
        "model": recipe.model,
        "precision": recipe.precision,
        "gpus": recipe.gpus,
        "cluster.kind": run.cluster.kind,
        "cluster.gpu": run.cluster.gpu,
        "training.steps": training.steps,
        "training.global_batch_size": training.global_batch_size,
        "training.sequence_length": training.sequence_length,
        "training.window": training.window,
        "training.profiler_steps": training.profiler_steps,
    }
    # Unset keys are left out, so that a key added in a later version starts no new series.
    return {key: digest(value) for key, value in parts.items() if value}


def launch_parts(run: Run, section: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """`settings` must already be free of the image, the date and the run's names. A new token is no change."""
    scrubber = Scrubber(find_secrets([run.recipe.model_dump(mode="json"), dict(settings)]))
    scrubbed = scrubber.data(dict(settings))
    return {f"{section}.{key}": digest(value) for key, value in scrubbed.items() if value != MASK}
