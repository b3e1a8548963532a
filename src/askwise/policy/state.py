"""What is known of each case in a batch, what it has had, and what its id decides."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.data.spelling import is_null
from askwise.errors import AskwiseError


@dataclass(slots=True)
class State:
    """It never holds a value that was not bought."""

    values: Floats
    """(cases, columns), NaN where there is no evidence."""
    answered: Bools
    """(cases, columns). An answer such as "Prefer not to say" counts here, and its value is NaN."""
    bought: Bools
    """(cases, items)."""
    closed: Bools
    """(cases, items): cannot be had."""
    given: Bools
    """(cases, items): had without a bill."""
    payments: Ints
    """(cases, fees): how often each fee was paid."""
    rounds: Ints
    """(cases,): how many rounds are done."""
    audited: Bools
    """(cases,): whether the case buys everything."""
    seeds: Ints
    """(cases,), for the random orders."""
    confirmed: Bools = None  # type: ignore[assignment]
    """(cases, columns): the far values that a person has checked. By default there are none."""
    pending: Bools = None  # type: ignore[assignment]
    """(cases, items): those among `bought` whose results are not back yet. By default there are none."""
    stakes: Floats = None  # type: ignore[assignment]
    """(cases,): from the column that the option `stake` names. By default they are not known, and NaN."""

    def __post_init__(self) -> None:
        if self.stakes is None:
            self.stakes = np.full(len(self.seeds), np.nan)
        if self.confirmed is None:
            self.confirmed = np.zeros(self.answered.shape, bool)
        if self.pending is None:
            self.pending = np.zeros(self.bought.shape, bool)

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, rows: Ints | Bools | slice) -> "State":
        return State(*(getattr(self, name)[rows] for name in _PARTS))

    def distinct(self) -> tuple[Ints, Ints]:
        """The first case in each distinct state, and for every case its position among those."""
        parts = (np.ascontiguousarray(getattr(self, name)).reshape(len(self), -1) for name in _PARTS)
        as_bytes = np.concatenate([part.view(np.uint8) for part in parts], axis=1)
        keys = as_bytes.view(f"V{as_bytes.shape[1]}").ravel()
        _, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
        return firsts, positions

    @classmethod
    def joined(cls, states: Sequence["State"]) -> "State":
        if len(states) == 1:
            return states[0]
        return cls(*(np.concatenate([getattr(state, name) for state in states]) for name in _PARTS))


_PARTS = [field.name for field in fields(State)]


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
