"""Every `bash` and `python` block of the README and the manual runs. `console` blocks are only shown."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(bash|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PLAIN_COMMAND = re.compile(r"askwise [^|<>&;$]*")
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder that the manual's examples start from, and what the demo printed."""
    folder = tmp_path_factory.mktemp("demo")
    command = ["askwise", "demo", "--save", folder, "--effort", "0.1"]
    printed = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout
    # Several pages evaluate on this file, which takes time in proportion to its rows.
    pd.read_csv(folder / "new_cases.csv", nrows=60).to_csv(folder / "new_cases.csv", index=False)
    return folder, printed


@pytest.mark.slow
def test_the_demo_shows_two_paths_and_the_saving(demo):
    _, one, other = re.split(r"\nCase \d+", demo[1])
    first, second = (re.findall(r"^  (\w+_\w+) ", case, re.MULTILINE) for case in (one, other))
    assert first and second and first != second
    assert "illustrative" in demo[1] and "fixed panel" in other


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.stem
)
def test_the_examples_run(page, demo, command, tmp_path, monkeypatch):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif all(PLAIN_COMMAND.fullmatch(line) for line in code.replace("\\\n", "").splitlines()):
            # These need no shell, and a new process for each would take seconds to start.
            for line in code.replace("\\\n", "").splitlines():
                status, _, error = command(*shlex.split(line, comments=True)[1:])
                assert status == 0, f"{line}\n{error}"
        else:
            shell = ["bash", "-euo", "pipefail", "-c", code]
            done = subprocess.run(
                shell, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_the_links_of_the_readme_lead_somewhere():
    """`make docs` checks those of the manual."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", PAGES[0].read_text()):
        file, _, anchor = link.partition("#")
        target = ROOT / (file or "README.md")
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                link
            )
