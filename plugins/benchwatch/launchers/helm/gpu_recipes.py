"""Fills in a chart that has the keys of Google's gpu-recipes, in any of their generations.

A key is filled only if the chart's templates read it, and the recipe's own `set` outranks all of them.
"""

import copy
import re
from pathlib import Path
from typing import Any

from benchwatch.launchers.helm.chart import Chart, as_written
from benchwatch.model.errors import InputError
from benchwatch.model.fields import as_list, dig
from benchwatch.model.helm import Helm
from benchwatch.model.run import Run
from benchwatch.recipes.configs import STEPS_KEYS, Config
from benchwatch.recipes.documents import read_text

_CONFIG_KEYS = ("workload_config", "maxtext_config", "nemo_config")
_SHARED_LAUNCHERS = {"maxtext": "maxtext-launcher.sh", "nemo": "nemo-10-launcher.sh"}
_MOUNT = "/job-logs"


class Filling:
    """The values for one run. `helm` has local paths, and `given` is the chart's values under the values files."""

    def __init__(self, run: Run, helm: Helm, chart: Chart, given: dict[str, Any]) -> None:
        self._run, self._helm, self._chart, self._given = run, helm, chart, given
        self._config_file = helm.config or self._in_the_chart(dig(given, "workload", "configFile"))
        self._gpus = run.recipe.gpus or helm.set.get("workload.gpus") or dig(given, "workload", "gpus")
        self._arguments = [*self._words("arguments"), *helm.arguments]
        self._config = self._read_config()
        is_maxtext = chart.reads("maxtext_config")
        self.framework = run.recipe.framework or self._config.framework or ("maxtext" if is_maxtext else None)
        self.warnings = self._check_size()

    def _words(self, key: str) -> list[str]:
        return [str(each) for each in as_list(dig(self._given, "workload", key) or [])]

    def _in_the_chart(self, name: Any) -> str | None:
        file = self._chart.path / str(name)
        return str(file) if name and file.parent == self._chart.path and file.is_file() else None

    def _read_config(self) -> Config:
        pairs = (word.partition("=") for word in " ".join([*self._words("defaultArguments"), *self._arguments]).split())
        overrides = {key.lstrip("+"): value for key, _, value in pairs}
        if steps := dig(self._given, "workload", "steps"):
            overrides.setdefault("steps", str(steps))
        file = self._config_file
        body = as_written(read_text(Path(file)), file) if file and file.endswith((".yaml", ".yml")) else None
        return Config(body, overrides, file or "launch.helm.arguments")

    def _check_size(self) -> list[str]:
        own = dig(self._given, "workload", "gpus")
        if self._in_the_chart("launcher.sh") and not self._helm.launcher and own not in (None, self._gpus):
            return [f"the chart's own launcher was written for {own} GPUs, and may hard-code its nodes and batch"]
        return []

    @property
    def training(self) -> dict[str, Any]:
        """Return the recipe's `training`, completed from the config. A contradiction between them is an error."""
        stated = {key: value for key, value in self._run.recipe.training if value is not None}
        found = self._config.training(self._gpus if isinstance(self._gpus, int) else None)
        found["steps"] = found.get("steps") or next(filter(None, map(self._config.count, STEPS_KEYS)), None)
        is_passed = any(word.partition("=")[0] in STEPS_KEYS for word in self._helm.arguments)
        for key in ("global_batch_size", "sequence_length", *["steps"] * is_passed):
            if key in stated and found.get(key) not in (None, stated[key]):
                raise InputError(f"training.{key} is {stated[key]}, but the config and its arguments say {found[key]}")
        return found | stated

    @property
    def files(self) -> dict[str, str]:
        """Return the files to pass with `--set-file`, by key."""
        files: dict[str, str] = {}
        if key := next(filter(self._chart.reads, _CONFIG_KEYS), None):
            files |= {key: self._config_file} if self._config_file else {}
        elif self._helm.config:
            raise InputError(f"launch.helm.config: the chart reads none of {', '.join(_CONFIG_KEYS)}; use `set_file`")
        if self._chart.reads("workload_launcher"):
            files |= {"workload_launcher": launcher} if (launcher := self._launcher()) else {}
        elif self._helm.launcher:
            raise InputError("launch.helm.launcher: the chart starts the trainer itself, and takes no launcher")
        return files

    def _launcher(self) -> str | None:
        if found := self._helm.launcher or self._in_the_chart("launcher.sh"):
            return found
        name = f"src/launchers/{_SHARED_LAUNCHERS.get(self.framework or '', '')}"
        folders = [*self._chart.path.parents, *Path(self._config_file or "/").parents]
        found = next((str(folder / name) for folder in folders if (folder / name).is_file()), None)
        is_given = "workload_launcher" in {*self._helm.set, *self._helm.set_file}
        if not (found or is_given or "workload_launcher" in self._given):
            raise InputError(
                f"launch.helm.launcher is required: neither the chart's nor the config's folders have {name}"
            )
        return found

    @property
    def values(self) -> dict[str, Any]:
        """Return the values to fill in. Helm replaces a list as a whole, so a list includes all that it held before."""
        reads, steps = self._chart.reads, self.training["steps"]
        workload = {"image": self._run.recipe.image, "gpus": self._gpus, "steps": steps}
        workload = {key: value for key, value in workload.items() if value and reads(f"workload.{key}")}
        if reads("workload.arguments"):
            workload["arguments"] = self._all_arguments(None if "steps" in workload else steps)
        elif self._helm.arguments:
            raise InputError("launch.helm.arguments: the chart does not read workload.arguments")
        values: dict[str, Any] = {"workload": workload}
        if queue := getattr(self._run.cluster, "queue", None):
            values["queue"] = queue
        self._add_the_bucket(values)
        return values

    def _all_arguments(self, steps: int | None) -> list[str]:
        if self._chart.reads("maxtext_config"):
            if self._helm.arguments:
                raise InputError("launch.helm.arguments: this chart only prints them. Put them into the config.")
            return self._arguments
        own, is_maxtext = [], self.framework == "maxtext"
        if steps and not any(word.partition("=")[0] in STEPS_KEYS for word in self._helm.arguments):
            launcher = self.files.get("workload_launcher")
            counts_iterations = launcher and "train.train_iters" in read_text(Path(launcher))
            own.append(f"{STEPS_KEYS[0 if is_maxtext else 2 if counts_iterations else 1]}={steps}")
        if is_maxtext and not self._config.text("base_output_directory"):
            own.append(f"base_output_directory=gs://{self._bucket()}/maxtext-experiments")
        replaced = tuple(f"{word.partition('=')[0]}=" for word in own)
        return [*(each for each in self._arguments if " " in each or not each.startswith(replaced)), *own]

    def _bucket(self) -> str:
        in_the_store = re.match(r"gs://([^/]+)", self._run.folder)
        mounted = next(iter(dig(self._given, "volumes", "gcsMounts") or []), None)
        if bucket := self._helm.bucket or (in_the_store and in_the_store[1]) or dig(mounted, "bucketName"):
            return str(bucket)
        raise InputError(
            "launch.helm.bucket is required: the chart writes to one, and the site's artifacts are not in one"
        )

    def _add_the_bucket(self, values: dict[str, Any]) -> None:
        """Put the run's bucket into the first mount, which is the one for results."""
        mounts = copy.deepcopy(dig(self._given, "volumes", "gcsMounts") or [])
        variables = copy.deepcopy(dig(self._given, "workload", "envs") or [])
        unset = [each for each in variables if dig(each, "name") == "ARTIFACT_DIR" and not each.get("value")]
        needs_a_folder = self._chart.reads("workload.experiment_dir")
        if not self._chart.reads("volumes.gcsMounts") or not (
            mounts or unset or needs_a_folder or self._chart.reads("maxtext_config")
        ):
            return
        first = next(iter(mounts), None) or {}
        path = first.get("mountPath") or _MOUNT
        values["volumes"] = {"gcsMounts": [{**first, "bucketName": self._bucket(), "mountPath": path}, *mounts[1:]]}
        if unset and self._chart.reads("volumes.gcsVolumes"):  # Some recipes come with their mounts switched off.
            values["volumes"]["gcsVolumes"] = True
        for variable in unset:
            variable["value"] = f"{path}/{self._run.name}"
            values["workload"]["envs"] = variables
        for key, default in (("experiment_dir", path), ("experiment_name", "nemo-experiments")):
            if needs_a_folder and not dig(self._given, "workload", key):
                values["workload"][key] = default
