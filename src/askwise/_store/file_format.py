"""The bytes of a model file: a magic line, a format version, a SHA-256 digest, then safetensors.

The safetensors part holds every array, and one more whose bytes are JSON for the rest. Nothing in it
can run as code.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy

from askwise._store.migration import FORMAT, upgraded
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError

MAGIC = b"askwise\n"
_HEADER = struct.Struct("<8sI32s")


def pack(record: Record) -> bytes:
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

    text = json.dumps(record, default=set_aside)
    body = safetensors.numpy.save(arrays | {"record": np.frombuffer(text.encode(), np.uint8)})
    return _HEADER.pack(MAGIC, FORMAT, _digest(FORMAT, body)) + body


def unpack(content: bytes, name: str) -> Record:
    """The record in `content`, brought up to the present format. `name` is for messages."""
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise AskwiseError(
            f"{name} is not an askwise model, or is damaged. Give a file that `askwise fit` wrote."
        )
    if len(content) < _HEADER.size:
        raise _damaged(name)
    _, version, digest = _HEADER.unpack_from(content)
    body = content[_HEADER.size :]
    if version > FORMAT and digest != _digest(FORMAT, body):
        raise AskwiseError(
            f"{name} is from a newer release (format {version}; this one reads up to {FORMAT}). "
            "Upgrade askwise."
        )
    if digest != _digest(version, body):
        raise _damaged(name)
    arrays = safetensors.numpy.load(body)
    record = json.loads(
        arrays["record"].tobytes(),
        object_hook=lambda part: arrays[part["$array"]] if "$array" in part else part,
    )
    return upgraded(record, version)


@contextmanager
def blaming_damage(name: str) -> Iterator[None]:
    """A file whose checksum is right may still hold a record that makes no sense."""
    try:
        yield
    except AskwiseError:
        raise
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise _damaged(name) from error


def id_of(content: bytes) -> str:
    _, _, digest = _HEADER.unpack_from(content)
    return digest.hex()[:12]


def _damaged(name: str) -> AskwiseError:
    return AskwiseError(
        f"{name} is damaged: it was cut short or altered. Copy it again, or fit the model again."
    )


def _digest(version: int, body: bytes) -> bytes:
    digest = hashlib.sha256(str(version).encode())
    digest.update(body)
    return digest.digest()
