"""Writes a fitted model to a file, and opens one. `file_format` describes the bytes."""

import os
from pathlib import Path

from askwise._core.file_format import MAGIC
from askwise._core.fitted import Fitted
from askwise._utils.files import atomic
from askwise.errors import AskwiseError
from askwise.models.base import Model


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    content = fitted.to_bytes()
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def load(path: str | os.PathLike[str], own_method: type[Model] | None = None) -> Fitted:
    """A file that is no model is refused after its first bytes, however large it is."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(len(MAGIC))
            content = start + file.read() if start == MAGIC else start
    except OSError as error:
        raise AskwiseError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    return Fitted.from_bytes(content, str(path), own_method)
