"""The model file: a magic line, a format version, a SHA-256 digest, then safetensors.

The safetensors part holds every array, and one more whose bytes are JSON for the rest. Nothing in it
can run as code.
"""

import hashlib
import json
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from askwise._core.fitted import Fitted
from askwise._core.migration import upgraded
from askwise._utils.files import atomic
from askwise.errors import AskwiseError
from askwise.models.base import Model

FORMAT = 2
_MAGIC = b"askwise\n"
_HEADER = struct.Struct("<8sI32s")


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    content = to_bytes(fitted)
    with atomic(Path(path)) as temporary:
        temporary.write_bytes(content)


def load(path: str | os.PathLike[str], own_method: type[Model] | None = None) -> Fitted:
    try:
        with Path(path).open("rb") as file:
            start = file.read(len(_MAGIC))
            content = start + file.read() if start == _MAGIC else start
    except OSError as error:
        raise AskwiseError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    return from_bytes(content, str(path), own_method)


def to_bytes(fitted: Fitted) -> bytes:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = np.array(value, order="C")
            return {"$array": name}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.generic):
            return value.item()
        raise AskwiseError(
            f"A model file cannot hold a {type(value).__name__}. A method's to_record must give only "
            "dicts, lists, JSON values and NumPy arrays."
        )

    text = json.dumps(fitted.to_record(), default=set_aside)
    body = safetensors.numpy.save(arrays | {"record": np.frombuffer(text.encode(), np.uint8)})
    return _HEADER.pack(_MAGIC, FORMAT, _digest(FORMAT, body)) + body


def from_bytes(content: bytes, name: str = "The model", own_method: type[Model] | None = None) -> Fitted:
    """Pickles name this function, so it must keep its place and its arguments."""
    damaged = f"{name} is damaged: it was cut short or altered. Copy it again, or fit the model again."
    if not _MAGIC.startswith(content[: len(_MAGIC)]):
        raise AskwiseError(
            f"{name} is not an askwise model, or is damaged. Give a file that `askwise fit` wrote."
        )
    if len(content) < _HEADER.size:
        raise AskwiseError(damaged)
    _, version, digest = _HEADER.unpack_from(content)
    body = content[_HEADER.size :]
    if version > FORMAT and digest != _digest(FORMAT, body):
        raise AskwiseError(
            f"{name} is from a newer release (format {version}; this one reads up to {FORMAT}). "
            "Upgrade askwise."
        )
    if digest != _digest(version, body):
        raise AskwiseError(damaged)
    try:
        arrays = safetensors.numpy.load(body)
        record = json.loads(
            arrays["record"].tobytes(),
            object_hook=lambda part: arrays[part["$array"]] if "$array" in part else part,
        )
        fitted = Fitted.from_record(upgraded(record, version), own_method)
    except AskwiseError:
        raise
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise AskwiseError(damaged) from error
    vars(fitted)["id"] = id_of(content)
    return fitted


def id_of(content: bytes) -> str:
    _, _, digest = _HEADER.unpack_from(content)
    return digest.hex()[:12]


def _digest(version: int, body: bytes) -> bytes:
    digest = hashlib.sha256(str(version).encode())
    digest.update(body)
    return digest.digest()
