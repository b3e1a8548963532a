"""Writing a file so that it is either whole or as it was."""

import mimetypes
import os
import secrets
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from askwise.errors import AskwiseError

_OPEN_FILES = Path("/proc/self/fd")


def check_output(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """Raise now if `path` cannot be written, or if that would destroy one of a command's `inputs`.

    Every command calls this for each of its outputs before it reads anything. An input may be a folder.
    """
    check_writable(path)
    output = _resolve(path)
    if output.exists() and any(_is_part_of(output, _resolve(given)) for given in inputs if given is not None):
        raise AskwiseError(f"The output {path} is also an input, and would be lost. Choose another name.")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now if `atomic(path)` could not write there later."""
    _reserve(path).unlink()


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block ends without an error."""
    target = _resolve(path)
    draft = _reserve(path)
    try:
        with _unnamed_until_whole(draft) as temporary:
            yield temporary
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise _refusal(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _unnamed_until_whole(draft: Path) -> Iterator[Path]:
    """On Linux a file can get its name last, so that not even a kill leaves part of it behind."""
    handle = None
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):
            handle = os.open(draft.parent, os.O_TMPFILE | os.O_RDWR, 0o666)
    if handle is None:
        yield draft
        return
    try:
        draft.unlink()
        unnamed = _OPEN_FILES / str(handle)
        yield unnamed
        try:
            os.link(unnamed, draft, src_dir_fd=handle)  # Only with a descriptor is the link followed.
        except OSError:
            shutil.copyfile(unnamed, draft)
    finally:
        os.close(handle)


def _is_part_of(file: Path, given: Path) -> bool:
    """Whether `file` is the input `given`. A folder's inputs are its images, or its usual kind of file."""
    if not given.is_dir():
        return given.exists() and file.samefile(given)
    if not file.is_relative_to(given):
        return False
    suffixes = Counter(other.suffix.lower() for other in given.rglob("*") if other.is_file())
    is_image = (mimetypes.guess_type(file)[0] or "").startswith("image/")
    return is_image or suffixes[file.suffix.lower()] == max(suffixes.values())


def _resolve(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _reserve(path: str | os.PathLike[str]) -> Path:
    """Create an empty file beside `path`."""
    try:
        target = _resolve(path)
        if not target.parent.is_dir():
            raise AskwiseError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
        if target.exists() and not target.is_file():
            kind = "a folder" if target.is_dir() else "not an ordinary file"
            raise AskwiseError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise AskwiseError(f"Cannot write {path}: it is read-only. Choose another name.")
        draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
        draft.touch(exist_ok=False)
    except OSError as error:
        raise _refusal(path, error) from error
    return draft


def _refusal(path: str | os.PathLike[str], error: OSError) -> AskwiseError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return AskwiseError(
        f"Cannot write {path}: {cause}. Nothing there was changed. Make room, or choose another place."
    )
