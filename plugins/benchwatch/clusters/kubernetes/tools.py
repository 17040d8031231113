"""Runs `helm` and `kubectl` against one cluster and namespace, chosen only through flags and the environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO

from benchwatch.clusters.access import Access
from benchwatch.clusters.programs import run_program
from benchwatch.model.errors import ServiceError


@dataclass(frozen=True)
class Tools:
    access: Access
    namespace: str

    def _flags(self, prefix: str) -> list[str]:
        context = [f"--{prefix}context={self.access.context}"] if self.access.context else []
        insecure = [f"--{prefix}insecure-skip-tls-verify"] if self.access.insecure else []
        return [f"--namespace={self.namespace}", *context, *insecure]

    async def helm(self, verb: str, *arguments: str, env: Mapping[str, str] | None = None) -> str:
        # These variables outrank the kubeconfig, and could send Helm to another cluster than the one that is watched.
        overrides = {name: "" for name in os.environ if name.startswith("HELM_KUBE")}
        overrides["HELM_DRIVER"] = "secret"  # benchwatch reads a release's attempt and deadline from its Secret.
        with (await self.access.with_a_fresh_token()).kubeconfig() as path:
            command = ["helm", verb, *self._flags("kube-"), *arguments]
            return await run_program(command, env={**overrides, "KUBECONFIG": path, **(env or {})})

    async def kubectl(self, verb: str, *arguments: str, stdin: bytes = b"", stdout: IO[bytes] | None = None) -> str:
        with (await self.access.with_a_fresh_token()).kubeconfig() as path:
            command = ["kubectl", verb, *self._flags(""), *arguments]
            return await run_program(command, env={"KUBECONFIG": path}, stdin=stdin, stdout=stdout)

    async def helm_if_installed(self, *arguments: str) -> str | None:
        """Run Helm on a release, or return None if there is no such release.

        Helm's own `--ignore-not-found` would also hide that the cluster refused the request or failed.
        """
        try:
            return await self.helm(*arguments)
        except ServiceError as error:
            if "release: not found" in str(error):
                return None
            raise

    async def uninstall(self, release: str) -> None:
        """Uninstall a release, even one that is half installed. A release that does not exist is no error."""
        try:
            await self.helm_if_installed("uninstall", release, "--timeout=1m")
        except ServiceError:
            # A hook that cannot run must not keep the release.
            await self.helm_if_installed("uninstall", release, "--no-hooks")
