"""Writing a file so that it is either whole or as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from askwise.errors import AskwiseError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now if `atomic(path)` could not write there later."""
    _reserve(path).unlink()


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block ends without an error."""
    draft, target = _reserve(path), _resolve(path)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise _refusal(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


def _resolve(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _reserve(path: str | os.PathLike[str]) -> Path:
    """Create an empty file beside `path`, with the same suffix for writers that go by it."""
    try:
        target = _resolve(path)
        if not target.parent.is_dir():
            raise AskwiseError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
        if target.exists() and not target.is_file():
            kind = "a folder" if target.is_dir() else "not an ordinary file"
            raise AskwiseError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise AskwiseError(f"Cannot write {path}: it is read-only. Choose another name.")
        draft = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.part{target.suffix[:20]}")
        draft.touch(exist_ok=False)
    except OSError as error:
        raise _refusal(path, error) from error
    return draft


def _refusal(path: str | os.PathLike[str], error: OSError) -> AskwiseError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return AskwiseError(
        f"Cannot write {path}: {cause}. Nothing there was changed. Make room, or choose another place."
    )
