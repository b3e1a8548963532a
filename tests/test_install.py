"""The package works away from its checkout. Its dependencies are borrowed from this environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAIN_JOB = """
import sys, askwise
from askwise.cli import app
assert askwise.__file__.startswith(sys.argv[1]), askwise.__file__
for command in [
    "demo --save . --effort 0.02",
    "fit cases.csv --target diagnosis --catalog prices.csv --method tree --no-baseline -o own.askwise",
    "run own.askwise new_cases.csv -o out.csv --budget 20",
    "evaluate model.askwise new_cases.csv --report report.html",
]:
    app(command.split(), standalone_mode=False)
from fastapi.testclient import TestClient
from askwise.server import create_app
client = TestClient(create_app("own.askwise"), "http://127.0.0.1")
assert client.get("/").status_code == client.get("/static/main.js").status_code == 200
"""


def run(*command, **settings):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stderr


def source_in(folder):
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(folder):
    run(sys.executable, "-m", "build", "--no-isolation", source_in(folder))
    return next(folder.glob("dist/*.whl"))


def git_url(folder):
    author = ("-c", "user.name=askwise", "-c", "user.email=askwise@example.invalid")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Release"]):
        run("git", *command, cwd=source_in(folder) if command == ["init"] else folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("release", [wheel, git_url])
def test_an_install_runs_the_main_job_from_an_empty_folder(release, tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, release(tmp_path / "source"))
    assert (site / "bin" / "askwise").exists()
    run(sys.executable, "-c", MAIN_JOB, site, cwd=empty, env=os.environ | {"PYTHONPATH": str(site)})
    assert len((empty / "out.csv").read_text().splitlines()) == 201
    assert "<img" in (empty / "report.html").read_text()
