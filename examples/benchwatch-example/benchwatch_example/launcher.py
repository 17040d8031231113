"""A launcher for `launch.script`. It builds on the launcher of local commands, and only says what to start."""

from typing import Literal

from benchwatch.launchers.command import Command, CommandLauncher
from benchwatch.model.fields import Label, Section, Text


class Script(Section):
    text: Label
    """The script. It stops at the first command that fails."""
    shell: Literal["sh", "bash"] = "sh"
    """The shell that runs the script."""
    env: dict[Label, Text] = {}
    """Additional environment variables."""


class ScriptLauncher(CommandLauncher):
    """A shell script that is written in the recipe, for a local cluster."""

    settings_model = Script
    settings: Script

    def command(self) -> Command:
        return Command([self.settings.shell, "-ec", self.settings.text], self.settings.env)
