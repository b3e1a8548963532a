"""The package works away from its checkout. Its dependencies are borrowed from this environment."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from problems import clinic

ROOT = Path(__file__).parent.parent
MAIN_JOB = """
import sys, askwise
from askwise.cli import app
assert askwise.__file__.startswith(sys.argv[1]), askwise.__file__
for command in [
    "demo --save . --effort 0.02",
    "fit cases.csv --target diagnosis --catalog prices.csv --method tree --no-baseline -o own.askwise",
    "run own.askwise new_cases.csv -o out.csv --budget 20",
    "evaluate model.askwise new_cases.csv --rows 30 --report report.html",
]:
    app(command.split(), standalone_mode=False)
from fastapi.testclient import TestClient
from askwise.server import create_app
client = TestClient(create_app("own.askwise"), "http://127.0.0.1")
assert client.get("/").status_code == client.get("/static/main.js").status_code == 200
"""
WITHOUT_PYTORCH = """
import sys
from importlib.machinery import PathFinder

class WithoutTorch(PathFinder):
    @classmethod
    def find_spec(cls, name, *more):
        return None if name == "torch" else super().find_spec(name, *more)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutTorch

import askwise, pytest
from askwise.cli import app
from askwise.server import create_app
from fastapi.testclient import TestClient

for command in [
    "next model --explain --rounds 2",
    "run model cases.csv -o out.csv --budget 12",
    "evaluate model cases.csv --budget 12",
    "calibrate model cases.csv --coverage 0.8 -o calibrated",
    "fit cases.csv --target disease --method tree -o tree",
]:
    app(command.split(), standalone_mode=False)
client = TestClient(create_app("model"), "http://127.0.0.1")
assert client.post("/v1/advise", json={"known": {}}).json()["item"] == "age"
for method in ("auto", "dime"):
    with pytest.raises(askwise.AskwiseError, match="needs PyTorch"):
        app(f"fit cases.csv --target disease --method {method} -o new".split(), standalone_mode=False)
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


def installed(release, folder):
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", folder / "site"]
    run(sys.executable, "-m", "pip", "install", *options, release(folder / "source"))
    assert (folder / "site/bin/askwise").exists()
    return folder / "site"


def package_files(site):
    return {path.relative_to(site): path.read_bytes() for path in site.glob("askwise/**/*.*")}


@pytest.mark.slow
def test_a_wheel_and_a_git_url_install_one_package_that_runs_from_an_empty_folder(tmp_path):
    site = installed(wheel, tmp_path / "wheel")
    assert package_files(site) == package_files(installed(git_url, tmp_path / "git"))
    empty = tmp_path / "empty"
    empty.mkdir()
    run(sys.executable, "-c", MAIN_JOB, site, cwd=empty, env=os.environ | {"PYTHONPATH": str(site)})
    assert len((empty / "out.csv").read_text().splitlines()) == 201
    assert "<img" in (empty / "report.html").read_text()


def test_the_list_for_deploying_is_the_dependencies_without_pytorch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["serve"]
    listed = (ROOT / "requirements-no-torch.txt").read_text().splitlines()[1:]
    assert listed == [requirement for requirement in needed if not requirement.startswith("torch")]


@pytest.mark.slow
def test_the_default_model_works_without_pytorch(fitted, tmp_path):
    fitted("auto").save(tmp_path / "model")
    X, disease, _ = clinic(100, seed=1)
    X.assign(disease=disease).to_csv(tmp_path / "cases.csv", index=False)
    run(sys.executable, "-c", WITHOUT_PYTORCH, cwd=tmp_path)
    replayed = pd.read_csv(tmp_path / "out.csv")
    assert replayed["items"].tolist() == fitted("auto").replay(X, budget=12)["items"].tolist()
