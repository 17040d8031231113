"""benchwatch outside its checkout, in environments that borrow this one's other packages."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from tests.support.deployment import killing
from tests.support.project import ROOT, eventually
from tests.support.registry import free_port

SOURCES = ("pyproject.toml", "README.md", ".gitignore", "plugins", "dags", "include")


@pytest.fixture
def outside(tmp_path):
    """Runs a program of that environment, in an empty folder."""
    venv.create(tmp_path / "venv")
    [packages] = (tmp_path / "venv").glob("lib/*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "benchwatch" not in each.name:
            (packages / each.name).symlink_to(each)
    (folder := tmp_path / "élan folder").mkdir()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"AIRFLOW_HOME": str(folder)}

    def run(program, *words, status=0):
        done = subprocess.run(
            [tmp_path / "venv/bin" / program, *words], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    run.folder = folder
    run("python", "-c", "import benchwatch", status=1)
    return run


def copy(names, target):
    for name in names:
        is_folder = (ROOT / name).is_dir()
        shutil.copytree(ROOT / name, target / name) if is_folder else shutil.copy(ROOT / name, target)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_writes_a_project_that_runs(outside, tmp_path, origin):
    (source := tmp_path / "source").mkdir()
    copy(SOURCES, source)
    pip = ("python", "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation")
    if origin == "wheel":
        outside("python", "-m", "pip", "wheel", "--quiet", *pip[-3:], "--wheel-dir", tmp_path, source)
        outside(*pip, *tmp_path.glob("*.whl"))
    else:
        for words in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m."]):
            subprocess.run(["git", *words], cwd=source, check=True, capture_output=True)
        outside(*pip, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    outside("benchwatch", "init", ".")
    [row] = json.loads(outside("benchwatch", "run", "tinylm", "--json"))
    assert (row["status"], row["artifacts_url"].startswith(str(outside.folder))) == ("ok", True)
    outside("benchwatch", "report", "--out=report.html")
    assert "measured: steps" in (outside.folder / "report.html").read_text()


def test_copied_folders_work_and_without_a_site_say_so_and_break_no_other_dag(outside):
    copy(("plugins", "dags"), outside.folder)
    (outside.folder / "dags/theirs.py").write_text("from airflow.sdk import DAG\ndag = DAG('theirs')\n")
    script = f"""if True:
        import shutil
        from airflow import plugins_manager
        from airflow.dag_processing.dagbag import DagBag
        from airflow.utils.db import initdb
        initdb()
        bag, form = DagBag("dags"), dict(recipes=["tinylm"], images=["tinylm:1"])
        assert (bag.import_errors, len(bag.dags), plugins_manager.get_import_errors()) == ({{}}, 7, {{}})
        assert [each["name"] for each in plugins_manager.get_fastapi_plugins()[0]] == ["benchwatch"]
        assert bag.dags["benchwatch_backfill"].test(run_conf=form).state == "failed"
        shutil.copytree({str(ROOT / "include")!r}, "include")
        assert bag.dags["benchwatch_backfill"].test(run_conf=form).state == "success"
    """
    assert f"There is no site file at {outside.folder}/include/site.yaml" in outside("python", "-c", script)


def test_init_overwrites_nothing(project):
    assert project.cli("init", project.folder).status == project.cli("init", project.folder).status == 0
    project.write("include/site.yaml", "mine")
    shutil.rmtree(project.folder / "dags")
    assert "include/site.yaml" in project.refusal("init", project.folder)
    assert ((project.folder / "include/site.yaml").read_text(), (project.folder / "dags").exists()) == ("mine", False)


@pytest.mark.exhaustive
def test_make_up_prints_a_login_that_opens_the_demo_and_ends_with_all_its_parts(tmp_path):
    port, env = free_port(), os.environ | {"BENCHWATCH_UP_STATE": str(tmp_path / "up")}
    with killing([sys.executable, ROOT / "scripts/up.py", str(port)], tmp_path / "out", env=env) as up:
        password = eventually(lambda: re.search(r"Password: +(\S+)", (tmp_path / "out").read_text()), 300)[1]
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as http:
            token = http.post("/auth/token", json={"username": "admin", "password": password}).json()["access_token"]
            assert "demo-llama8b-vllm" in http.get("/benchwatch/", headers={"Authorization": f"Bearer {token}"}).text
        family = up.children(recursive=True)
        listening = {each.laddr.ip for part in family for each in part.net_connections() if each.status == "LISTEN"}
        up.terminate()
        assert (up.wait(), listening) == (0, {"127.0.0.1"})
        eventually(lambda: not [each for each in family if each.is_running() and each.status() != "zombie"], 30)
