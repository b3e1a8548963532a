"""What a case's id decides: whether the case is audited, and its seed for the random orders."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools, Ints
from askwise.errors import AskwiseError
from askwise.io.spelling import is_null


def is_audited(ids: Iterable[Any], share: float) -> Bools:
    """The cases in the audit. A larger `share` keeps the cases of a smaller one."""
    if not share:
        return np.zeros(len(list(ids)), bool)
    uniform = (hashes_of(ids) >> np.uint64(11)) / 2.0**53
    return uniform < share


def hashes_of(ids: Iterable[Any]) -> Ints:
    """64 bits for each id, the same on every machine."""
    digests = b"".join(hashlib.blake2b(_spelling(case_id), digest_size=8).digest() for case_id in ids)
    return np.frombuffer(digests, "<u8")


def _spelling(case_id: Any) -> bytes:
    """17, 17.0 and "17" are one id."""
    if isinstance(case_id, float) and case_id.is_integer():
        case_id = int(case_id)
    text = "" if is_null(case_id) else str(case_id).strip()
    if not text:
        raise AskwiseError("A case_id is empty. Give each case an id of its own.", ("case_id",))
    return text.encode(errors="backslashreplace")
