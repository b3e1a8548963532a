"""The stated limits. Input past one is refused at once."""

from numbers import Integral, Real
from typing import Any

from askwise.errors import AskwiseError

COLUMNS = 10_000
CLASSES = 1_000
CATEGORIES = 10_000
"""In one column."""
MAGNITUDE = 1e38
"""Of a number, since the networks compute in single precision."""
VALUE_LENGTH = 10_000
"""The characters of one live answer."""
REQUEST_BYTES = 4 * 2**20
"""The body of one HTTP request."""


def check_columns(count: int, where: object) -> None:
    if count > COLUMNS:
        raise AskwiseError(f"{where} has {count:,} columns, and the limit is {COLUMNS:,}. Leave some out.")


def check_effort(effort: Any) -> None:
    if not isinstance(effort, Real) or not 0 < float(effort) <= 1000:
        raise AskwiseError(f"effort must be above 0 and at most 1000, not {effort!r}. The default is 1.")


def check_seed(seed: Any) -> None:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise AskwiseError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r:.40}.", ("seed",))
