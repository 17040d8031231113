"""Installs the example package, and makes other packages, in folders that only these tests have on their path."""

import os
import shutil
import subprocess
import sys

import pytest

from benchwatch.metrics.formats import line_readers
from benchwatch.model.extensions import installed
from tests.support.project import ROOT

EXAMPLE = ROOT / "examples/benchwatch-example"


class Packages:
    def __init__(self, folder):
        self.folder = folder

    def rescan(self):
        installed.cache_clear()
        line_readers.cache_clear()
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]

    def add(self, name, source, group=None, key=None):
        """Add a package of one module, whose entry point names the module's `Entry`."""
        (self.folder / f"{name}.py").write_text(source)
        (metadata := self.folder / f"{name}-1.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[{group}]\n{key} = {name}:Entry\n" if group else "")
        self.rescan()

    def uninstall_the_example(self):
        for folder in self.folder.glob("benchwatch_example*"):
            shutil.rmtree(folder)
        self.rescan()


@pytest.fixture(scope="session")
def installed_example(tmp_path_factory):
    target = tmp_path_factory.mktemp("example")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", target, EXAMPLE], check=True
    )
    return target


@pytest.fixture
def packages(installed_example, project, tmp_path, monkeypatch):
    """The example is installed, and its recipe `scripted` is the project's."""
    made = Packages(shutil.copytree(installed_example, tmp_path / "packages"))
    shutil.copytree(EXAMPLE / "recipes", project.folder / "recipes", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(made.folder)
    monkeypatch.setenv("PYTHONPATH", str(made.folder), prepend=os.pathsep)
    made.rescan()
    yield made
    made.rescan()
