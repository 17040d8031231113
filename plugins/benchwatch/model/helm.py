"""The keys of a recipe's `launch.helm`."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from benchwatch.model.fields import (
    Label,
    OneOrMany,
    Section,
    Text,
    anchored,
    anchored_if_a_path,
    as_list,
    as_text,
    existing_file,
    written_as,
)


def _value_key(key: str) -> str:
    if not key or re.search(r"(?<!\\)[=,]", key):
        raise ValueError(f"'{key}' is not a chart value's key, like workload.image or env[0].value")
    return key


ValueKey = Annotated[Text, AfterValidator(_value_key)]


class GitSource(Section):
    git: Annotated[Label, BeforeValidator(anchored_if_a_path)]
    """The repository's URL, or its folder on this machine."""
    ref: Annotated[Text, Field(pattern=r"^\w[\w./+-]*$")] = "HEAD"
    """The branch, tag or full commit hash to check out."""


def _is_in_the_source(path: Any, info: ValidationInfo) -> bool:
    return bool(info.data.get("source")) and not str(path).startswith(("./", "../", "~/", "/"))


def _helm_file(path: Any, info: ValidationInfo) -> Any:
    if _is_in_the_source(path, info) or not isinstance(as_text(path), str):
        return as_text(path)
    return existing_file(anchored(path, info), info)


def _overrides(written: Any, info: ValidationInfo) -> list[str]:
    """Return the overrides as safe words. The public charts paste them into a shell script, in two kinds of quoting."""
    if isinstance(written, dict):
        written = [f"{key}={as_text(value)}" for key, value in written.items()]
    words = [word for line in as_list(written) for word in str(line).split()]
    for word in words if info.context else []:  # A stored description has its secrets masked.
        if not re.fullmatch(r"\+{0,2}[\w.-]+=[\w@%+:,./-]*", word):
            raise ValueError(f"'{word}' is not like key=value, or holds a character that the chart's shell would read")
    return words


HelmFile = Annotated[str, BeforeValidator(_helm_file)]
Bucket = Annotated[
    str, Field(pattern=r"^[a-z0-9][\w.-]+$"), BeforeValidator(lambda name: str(name).removeprefix("gs://").rstrip("/"))
]


class Helm(Section):
    source: GitSource | None = None
    """A git repository that holds the chart and the files. Paths that start with `./`, `../` or `/` stay local."""
    repo: Label | None = None
    """The URL of the Helm repository that holds a remote chart."""
    version: Label | None = None
    """The version of a remote chart. Without it, the newest version is pinned when the run is planned."""
    chart: Label
    """The chart: a folder, an archive, an `oci://` or `https://` URL, a name in `repo`, or a versioned `alias/name`."""
    values: OneOrMany[HelmFile] = []
    """Values files, as for Helm's `--values`. A later file overrides an earlier one."""
    config: HelmFile | None = None
    """The MaxText or NeMo config. The batch size, sequence length, optimizer, steps and profiler steps come from it."""
    launcher: HelmFile | None = None
    """The launcher script. The default is the chart's `launcher.sh`, or else the framework's in `src/launchers/`."""
    arguments: Annotated[
        list[str], BeforeValidator(_overrides), written_as("list or mapping", "array", "object", "string")
    ] = []
    """Overrides of the config, as a `key=value` list or a mapping. Characters that a shell would read are refused."""
    bucket: Bucket | None = None
    """The bucket that the workload writes to. The default is the site's artifact bucket, or the values' first mount."""
    set: dict[ValueKey, Any] = {}
    """Chart values, as for Helm's `--set`. A key is like `a.b[0].c`, with a backslash before a dot within a name."""
    set_file: dict[ValueKey, HelmFile] = {}
    """Files whose contents become chart values, as for Helm's `--set-file`."""

    @property
    def is_filled_in(self) -> bool:
        """Return whether benchwatch fills in the chart values that Google's gpu-recipes use."""
        return bool(self.source or self.config or self.launcher or self.arguments or self.bucket)

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.source and (self.repo or self.version):
            raise ValueError("a chart comes from `source`, or from `repo` and `version`, not from both")
        return self

    @field_validator("chart", mode="before")
    @classmethod
    def _locate_chart(cls, chart: Any, info: ValidationInfo) -> Any:
        if not info.context or info.data.get("repo") or "://" in str(chart) or _is_in_the_source(chart, info):
            return chart
        path = anchored(chart, info)
        if not isinstance(path, str) or Path(path).exists():
            return path
        if info.data.get("version") and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", chart):
            return chart
        raise ValueError(f"{path} does not exist. A chart from a repository needs `repo` or `version`.")

    @field_validator("set")
    @classmethod
    def _tags_are_text(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {
            key: as_text(value) if re.search(r"(^|\.)(tag|image)$|[a-z]Tag$", key) else value
            for key, value in values.items()
        }
