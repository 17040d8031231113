"""A launcher inside benchwatch needs only its module and its key in `Launch`."""

import asyncio
import sys

from benchwatch import launchers
from benchwatch.model.launch import Launch

MODULE = """
from benchwatch.launchers.base import Preview
from benchwatch.launchers.command import CommandLauncher

class EchoLauncher(CommandLauncher):
    async def preview(self, *, launchable):
        return Preview(self.run.recipe.launch.echo, None)
"""


class LaunchWithEcho(Launch):
    echo: str | None = None


def test_a_launcher_is_found_by_its_key(project, monkeypatch):
    project.recipe()
    run, access = project.planned()
    folder = project.write("more/echo.py", MODULE).parent
    monkeypatch.setattr(launchers, "__path__", [*launchers.__path__, str(folder)])
    recipe = run.recipe.model_copy(update={"launch": LaunchWithEcho(echo="hello")})
    launcher = launchers.launcher_for(run.model_copy(update={"recipe": recipe}), access)
    del sys.modules["benchwatch.launchers.echo"]
    assert asyncio.run(launcher.preview(launchable=False)).text == "hello"
