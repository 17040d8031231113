"""What the campaign DAGs need when they are parsed: trigger forms, and schedules."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from airflow.sdk import Param

from benchwatch.model.errors import InputError
from benchwatch.operators.project import site_beside


def schedule_of(campaign: Literal["nightly", "reproducibility", "janitor"], dag_file: str) -> str | None:
    """The site's. If that cannot be read, the default: the plan then says what is wrong, and launches nothing."""
    from benchwatch.model.site import NEVER, Site

    schedule = Site.model_fields[campaign].get_default(call_default_factory=True).schedule
    with suppress(InputError):
        schedule = getattr(site_beside(Path(dag_file)), campaign).schedule
    return None if schedule == NEVER else str(schedule)


def _optional(kind: str, description: str, **schema: Any) -> Param:
    return Param(None, type=["null", kind], description=description, **schema)


def _lines(description: str, **schema: Any) -> Param:
    return _optional("array", description, items={"type": "string"}, **schema)


def _recipes(campaign: str) -> Param:
    return _lines(f"Names or globs, one a line. Else all that list `{campaign}`.")


def _track() -> Param:
    return _optional("string", "One of the recipe's tracks; else its first.")


def nightly_form() -> dict[str, Any]:
    return {"recipes": _recipes("nightly")}


def janitor_form() -> dict[str, Any]:
    return {"dry_run": Param(False, type="boolean", description="Only log what would be done.")}


def reproducibility_form() -> dict[str, Any]:
    return {
        "recipes": _recipes("reproducibility"),
        "image": _optional("string", "Instead of the recipe's."),
        "repeats": _optional("integer", "Instead of the recipe's number of runs.", minimum=2, maximum=100),
    }


def backfill_form() -> dict[str, Any]:
    dates, tags = {"section": "Or a range of dates", "format": "date"}, {"section": "Or a range of registry tags"}
    return {
        "recipes": _recipes("backfill"),
        "track": _track(),
        "force": Param(False, type="boolean", description="Also run what is measured already."),
        "dry_run": Param(False, type="boolean", description="Only log the runs and their GPU-hours."),
        "images": _lines("One a line, oldest first.", section="A list of images"),
        "from_date": _optional("string", "The first day.", **dates),
        "to_date": _optional("string", "The last day; else today.", **dates),
        "from_tag": _optional("string", "Else the oldest.", **tags),
        "to_tag": _optional("string", "Else the newest.", **tags),
    }


def _round() -> dict[str, Any]:
    own: dict[str, Any] = {"section": "Passed from round to round"}
    return {
        "started": _optional("string", "When the first round began.", **own),
        "round": Param(0, type="integer", minimum=0, **own),
    }


def bisect_form() -> dict[str, Any]:
    return {
        "recipe": _optional("string", "Its name. Required."),
        "good": _optional("string", "The older end. The registry, or the dates, give the images between."),
        "bad": _optional("string", "The newer end."),
        "images": _lines("Instead of the two ends: one a line, oldest first."),
        "track": _track(),
        "point": _optional("string", "Serving: measure only this point, like isl4000-osl150-c64."),
        "max_runs": Param(30, type="integer", minimum=2, description="The budget."),
        **_round(),
    }


def profile_form() -> dict[str, Any]:
    sections = {
        None: {
            "model": ("string", "A Hugging Face name or an absolute folder; else what `config` deploys."),
            "cluster": ("string", "One of the site's Kubernetes clusters."),
            "isl": ("integer", "Input tokens of a request; 4000."),
            "osl": ("integer", "Its output tokens; 150."),
            "ttft_ms": ("number", "The target for the time to the first token. Required."),
            "tpot_ms": ("number", "The target for the time per output token. Required."),
            "percentile": ("integer", "That the targets are for: 50 or 99; 99."),
            "request_rate": ("number", "Requests a second to find the replicas for."),
            "utilization": ("number", "Of a replica's measured capacity, at that rate; 0.8."),
            "gpu_hour_price": ("number", "Else the cluster's."),
        },
        "The search": {
            "gpu_hours": ("number", "The most that it may spend."),
            "timeout": ("number", "Seconds for one run; 3600."),
            "fresh": ("boolean", "Measure anew what earlier profiles have measured."),
            "max_concurrency": ("integer", "For one worker; 2000."),
            "tokenizer": ("string", "Else the model's."),
            "gpu": ("string", "Like h100; else the cluster's."),
            **dict.fromkeys(("gpu_memory_mib", "min_gpus", "max_gpus", "gpus_per_node"), ("integer", "As in `size`.")),
        },
        "The deployment": {
            "backend": ("string", "vllm, sglang or trtllm."),
            "config": ("string", "Your DynamoGraphDeployment, instead of a shipped one."),
            "image": ("string", "For the frontend and the workers."),
            "dynamo_version": ("string", "In that image, if its tag is no version."),
            "served_model_name": ("string", "Else the model's own."),
            "model_cache_pvc_name": ("string", "A claim that holds the weights."),
            "model_cache_pvc_mount_path": ("string", "Else /opt/model-cache."),
            "model_cache_pvc_path": ("string", "The weights' folder on the claim."),
        },
    }
    fields = {
        key: _optional(*field, **({"section": section} if section else {}))
        for section, own in sections.items()
        for key, field in own.items()
    }
    return fields | _round()
