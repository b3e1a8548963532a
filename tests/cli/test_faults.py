"""Ctrl-C, a kill or a full disk never leaves half a file, nor harms the one that was there."""

import inspect
import itertools
import os
import signal
import subprocess
import sys

import pytest
from problems import clinic

from askwise._utils import files
from askwise._utils.files import atomic, check_output, check_writable
from askwise.cli import app
from askwise.errors import AskwiseError

resource = pytest.importorskip("resource")
ARGUMENTS = {
    "fit": ("fit", "cases.csv", "--target", "disease", "--method", "tree", "--no-baseline"),
    "run": ("run", "model.askwise", "cases.csv"),
}
# The command signals itself once its bytes are written, just before they would take the old file's place.
INTERRUPTED = """
import contextlib, os, signal, sys
from askwise._utils import files
from askwise import cli

atomic = files.atomic

@contextlib.contextmanager
def interrupted(path):
    with atomic(path) as temporary:
        yield temporary
        assert temporary.stat().st_size > 0
        os.kill(os.getpid(), int(sys.argv[1]))

files.atomic = interrupted
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.main(sys.argv[2:])
"""


@pytest.fixture
def before(fitted, tmp_path, monkeypatch):
    X, disease, _ = clinic(200)
    X.assign(disease=disease).to_csv(tmp_path / "cases.csv", index=False)
    fitted("tree").save(tmp_path / "model.askwise")
    for name in ("old", "old.parquet"):
        (tmp_path / name).write_text("yesterday's work")
    monkeypatch.chdir(tmp_path)
    return contents(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def has_unnamed_files(folder):
    with atomic(folder / "probe") as temporary:
        unnamed = temporary.parent != folder
    (folder / "probe").unlink()
    return unnamed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "number"),
    [(name, number) for name in ARGUMENTS for number in (signal.SIGINT, signal.SIGKILL)]
    + [("run", signal.SIGTERM)],
)
def test_a_signal_while_writing(name, number, before, tmp_path):
    arguments = [sys.executable, "-c", INTERRUPTED, str(int(number)), *ARGUMENTS[name], "-o", "old"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode in (-number, 128 + number) and "Traceback" not in done.stderr
    after = contents(tmp_path)
    if number == signal.SIGKILL and not has_unnamed_files(tmp_path):
        after = {name: content for name, content in after.items() if not name.endswith(".part")}
    assert after == before


@pytest.mark.parametrize(("name", "output"), [("fit", "old"), ("run", "old"), ("run", "old.parquet")])
def test_a_disk_that_fills(name, output, before, command, tmp_path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        code, _, err = command(*ARGUMENTS[name], "-o", output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert code == 2 and f"Cannot write {output}" in err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_unwritable_output_is_found_before_any_input_is_read(name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for output, cause in (("absent/out", "no folder"), (".", "is a folder")):
        code, _, err = command(*ARGUMENTS[name], "-o", output)
        assert code == 2 and cause in err


def parameters_of(name):
    (declared,) = (found for found in app.registered_commands if found.name == name)
    return inspect.signature(declared.callback).parameters.values()


def files_of_commands():
    """Each command, with one file that it writes and one that it reads."""
    for name in (declared.name for declared in app.registered_commands):
        paths = [found.name for found in parameters_of(name) if "pathlib" in str(found.annotation)]
        paths += [found.name for found in parameters_of(name) if found.name == "error_costs"]
        written = {"store"} if name == "serve" else {"output", "report", "picture"}
        for output, source in itertools.product(paths, paths):
            if output in written and source not in written and (name, source) != ("calibrate", "model"):
                yield name, output, source


@pytest.mark.parametrize(("name", "output", "source"), list(files_of_commands()))
def test_no_command_writes_over_an_input(name, output, source, command, tmp_path, monkeypatch):
    """Only calibrate may replace its model."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "precious.json").write_text("{}")
    arguments = ["--respondent"] if name == "serve" else []
    for parameter in parameters_of(name):
        is_chosen = parameter.name in (output, source)
        if is_chosen or parameter.default is parameter.empty:
            is_option = "OptionInfo" in str(parameter.annotation)
            arguments += [f"--{parameter.name.replace('_', '-')}"] if is_option else []
            arguments.append("precious.json" if is_chosen else f"{parameter.name}.csv")
    code, _, err = command(name, *arguments)
    assert code == 2 and "is also an input" in err
    assert contents(tmp_path) == {"precious.json": b"{}"}


def test_an_input_is_recognised_through_links_and_inside_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "parts").mkdir()
    for name in ("cases.csv", "parts/1.parquet", "parts/2.parquet", "parts/scan.png", "parts/model.askwise"):
        (tmp_path / name).touch()
    (tmp_path / "soft").symlink_to("cases.csv")
    (tmp_path / "hard").hardlink_to("cases.csv")
    for output in ("soft", "hard", "~/cases.csv", "parts/../cases.csv", "parts/1.parquet", "parts/scan.png"):
        with pytest.raises(AskwiseError, match="also an input"):
            check_output(output, None, "absent.csv", "cases.csv", "parts")
    check_output("parts/model.askwise", "cases.csv", "parts")


@pytest.mark.parametrize("unnamed", [True, False])
def test_atomic_is_all_or_nothing_and_keeps_modes_and_links(unnamed, tmp_path, monkeypatch):
    if not unnamed:
        monkeypatch.setattr(files, "_OPEN_FILES", tmp_path / "absent")
    path, link = tmp_path / "file", tmp_path / "link"
    link.touch()
    check_writable(path)
    with atomic(path) as temporary:
        temporary.write_text("first")
    assert path.stat().st_mode == link.stat().st_mode
    link.unlink()
    link.symlink_to(path)
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), atomic(link) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"file": b"first", "link": b"first"}
    with atomic(link) as temporary:
        temporary.write_text("second")
    assert link.is_symlink() and path.read_text() == "second" and path.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(AskwiseError, match="not an ordinary file"):
        check_writable(tmp_path / "pipe")
