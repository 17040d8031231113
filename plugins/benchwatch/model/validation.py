"""Turns pydantic's validation errors into one message that names the file and the key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from benchwatch.model.errors import InputError
from benchwatch.model.fields import Sourced, UnknownKeyError

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], data: Any, where: Path | str, folder: Path | None = None) -> Model:
    """Return `data` as a `model`, or raise an `InputError` with one line for each problem.

    Errors start with `where`, and relative paths start at `folder`, unless a value remembers the file that it came
    from.
    """
    try:
        return model.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        findings = dict.fromkeys(_describe(finding, where) for finding in error.errors())
        raise InputError("\n".join(findings)) from None


def _describe(finding: Mapping[str, Any], where: Path | str) -> str:
    key = ".".join(str(part) for part in finding["loc"])
    cause, given = finding.get("ctx", {}).get("error"), finding["input"]
    if isinstance(cause, UnknownKeyError):
        where = cause.file or where
    elif isinstance(given, Sourced):
        where = given.file
    if finding["type"] == "missing":
        return f"{where}: '{key}' is required"
    if cause:
        message = str(cause)
    elif finding["type"] in ("model_type", "dict_type", "model_attributes_type"):
        message = "expected a mapping of keys to values"
    else:
        message = finding["msg"] + ("" if isinstance(given, dict | list) else f", not '{given}'")
    return f"{where}: {key}: {message}" if key else f"{where}: {message}"
