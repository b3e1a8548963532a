"""Writing a file so that it is either whole or as it was."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from askwise.errors import AskwiseError

_OPEN_FILES = Path("/proc/self/fd")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now if `atomic(path)` could not write there later."""
    _reserve(path).unlink()


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block ends without an error."""
    draft, target = _reserve(path), _resolve(path)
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
        yield (unnamed := _OPEN_FILES / str(handle))
        try:
            os.link(unnamed, draft, src_dir_fd=handle)  # Only with a descriptor is the link followed.
        except OSError:
            shutil.copyfile(unnamed, draft)
    finally:
        os.close(handle)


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
