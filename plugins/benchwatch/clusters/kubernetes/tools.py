"""`helm` and `kubectl`, aimed at one cluster and namespace through their flags and environment alone."""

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
        # These would outrank the kubeconfig: another user, or another cluster than the one that is watched.
        overrides = {name: "" for name in os.environ if name.startswith("HELM_KUBE")}
        overrides["HELM_DRIVER"] = "secret"  # Where a release's attempt and deadline are looked up.
        with (await self.access.with_a_fresh_token()).kubeconfig() as path:
            command = ["helm", verb, *self._flags("kube-"), *arguments]
            return await run_program(command, env={**overrides, "KUBECONFIG": path, **(env or {})})

    async def kubectl(self, verb: str, *arguments: str, stdin: bytes = b"", stdout: IO[bytes] | None = None) -> str:
        with (await self.access.with_a_fresh_token()).kubeconfig() as path:
            command = ["kubectl", verb, *self._flags(""), *arguments]
            return await run_program(command, env={"KUBECONFIG": path}, stdin=stdin, stdout=stdout)

    async def helm_if_installed(self, *arguments: str) -> str | None:
        """Helm's own `--ignore-not-found` also ignores that the cluster refused to say, or failed."""
        try:
            return await self.helm(*arguments)
        except ServiceError as error:
            if "release: not found" in str(error):
                return None
            raise

    async def uninstall(self, release: str) -> None:
        """Also one that is stuck half-way, or that is not there."""
        try:
            await self.helm_if_installed("uninstall", release, "--timeout=1m")
        except ServiceError:
            # A hook that cannot run must not keep the release.
            await self.helm_if_installed("uninstall", release, "--no-hooks")
