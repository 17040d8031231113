"""OpenSSH's command line for a login node. The user's own ssh configuration applies, and is not changed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

_SECRET = "BENCHWATCH_SSH_SECRET"
_ALWAYS = (
    *("ConnectTimeout=20", "ServerAliveInterval=15", "ServerAliveCountMax=3"),
    *("RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes", "NumberOfPasswordPrompts=1"),
)


@dataclass(frozen=True)
class Ssh:
    host: str
    user: str | None = None
    port: int | None = None
    config_file: str | None = None
    key_file: str | None = None
    private_key: str | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    """The user's password, or the passphrase of the key."""
    host_key: str | None = None
    host_key_checking: str | None = None

    def __str__(self) -> str:
        return f"{self.user}@{self.host}" if self.user else self.host

    @contextmanager
    def command(self) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Yield the `ssh` arguments that come before the remote command, and the environment that they need."""
        with tempfile.TemporaryDirectory(prefix="benchwatch-ssh-") as folder:

            def file(name: str, content: str) -> str:
                Path(folder, name).touch(0o700)
                Path(folder, name).write_text(content.replace("\r\n", "\n").strip() + "\n")
                return f"{folder}/{name}"

            options, env = [*_ALWAYS, f"BatchMode={'no' if self.secret else 'yes'}"], {}
            key = file("key", self.private_key) if self.private_key else self.key_file
            if key:
                options.append("IdentitiesOnly=yes")
            if self.secret:
                asker = file("askpass", f'#!/bin/sh\nprintf "%s\\n" "${_SECRET}"')
                env = {"SSH_ASKPASS": asker, "SSH_ASKPASS_REQUIRE": "force", _SECRET: self.secret}
            if self.host_key:
                known = file("known_hosts", f"* {self.host_key}")
                options += [f'UserKnownHostsFile="{known}"', "GlobalKnownHostsFile=none", "StrictHostKeyChecking=yes"]
            elif self.host_key_checking:
                options.append(f"StrictHostKeyChecking={self.host_key_checking}")
            flags = {"-F": self.config_file, "-i": key, "-l": self.user, "-p": self.port}
            words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
            yield ["ssh", *words, *(f"-o{option}" for option in options), "--", self.host], env
