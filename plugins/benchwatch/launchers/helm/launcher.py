"""`launch.helm`: one release for each run."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Any

from benchwatch.clusters.kubernetes.objects import RUN_LABEL
from benchwatch.launchers.base import Preview
from benchwatch.launchers.helm.arguments import Staged, staged
from benchwatch.launchers.helm.chart import chart_version, is_remote
from benchwatch.launchers.kubernetes.launcher import KubernetesLauncher
from benchwatch.launchers.kubernetes.manifest import objects_in
from benchwatch.model.errors import InputError, RunError, ServiceError
from benchwatch.model.notes import Workload
from benchwatch.model.recipe import Helm, Launch
from benchwatch.model.secrets import Scrubber, find_secrets


class HelmLauncher(KubernetesLauncher):
    _scrubber: Scrubber | None = None

    @cached_property
    def _helm(self) -> Helm:
        launch = self.run.recipe.launch
        if not launch or not launch.helm:
            raise InputError(f"the cluster '{self.run.recipe.cluster}' is Kubernetes, so it needs `launch.helm`")
        return launch.helm

    async def _call(self, verb: str, stage: Staged, *options: str) -> str:
        try:
            return await self.tools.helm(verb, *options, *stage.arguments, env=stage.env)
        except ServiceError as error:
            raise ServiceError(stage.scrubber.text(str(error))) from None

    async def preview(self, *, launchable: bool) -> Preview:
        helm = self._helm
        async with staged(self.run, helm) as stage:
            manifest = await self._call("template", stage)
            if is_remote(helm):
                helm = helm.model_copy(update={"version": chart_version(stage.chart)})
        preview = self.preview_of(manifest, Launch.model_construct(helm=helm), stage.scrubber)
        return replace(preview, fingerprint_parts=stage.fingerprint_parts)

    async def start(self, attempt: str) -> list[Workload]:
        manifest = await self._installed_manifest()
        if manifest is None:
            async with staged(self.run, self._helm) as stage:
                planned = self.run.fingerprint_parts
                if changed := [key for key, part in stage.fingerprint_parts.items() if planned.get(key) != part]:
                    raise RunError(f"{', '.join(changed)} changed after the run was planned; plan it again")
                labels = f"--labels={RUN_LABEL}={self.run.name}"
                manifest = json.loads(await self._call("install", stage, labels, "--output=json"))["manifest"]
        return await self.live_workloads(objects_in(manifest))

    async def _installed_manifest(self) -> str | None:
        release = await self._ask_about_release("status")
        if release is None:
            return None
        if release["info"]["status"] == "deployed":
            return str(release["manifest"])
        await self.stop()  # An earlier try died half-way.
        return None

    async def uninstall(self) -> None:
        try:
            await self.tools.helm("uninstall", self.run.name, "--ignore-not-found", "--timeout=1m")
        except ServiceError:
            # A hook that cannot run must not keep the release.
            await self.tools.helm("uninstall", self.run.name, "--ignore-not-found", "--no-hooks")

    async def scrubber(self) -> Scrubber:
        if self._scrubber is None:
            values = await self._ask_about_release("get", "values", "--all")
            self._scrubber = Scrubber(find_secrets([self.run.recipe.model_dump(mode="json"), values]))
        return self._scrubber

    async def _ask_about_release(self, *question: str) -> Any:
        """None if there is no release."""
        try:
            return json.loads(await self.tools.helm(*question, self.run.name, "--output=json"))
        except ServiceError as error:
            if "release: not found" in str(error):
                return None
            raise
