"""Units of measurement: telling one from the letters of a code, and converting an answer between two."""

import re
from functools import cache
from typing import Any

from askwise.data.spelling import tidy, unit_key

_COMMON = re.compile(
    r".*[/%‰°].*|[kmucdn]?[glm]|mcg|[mu]?mol|meq|iu|lb|oz|in|ft|mmhg|kpa|bpm|k?cal|k?hz|[fp][lg]"
    r"|m?s|sec|min|h|hr|hour|day|wk|week|month|y|yr|year"
)
_NAME = r"[^\W\d_]+[23]?"
_CONVERTIBLE = re.compile(rf"°?{_NAME}(/{_NAME}){{0,2}}")
"""Pint evaluates whole expressions, so it gets nothing but names and slashes."""
_CLINICAL = {"c": "degC", "°c": "degC", "f": "degF", "°f": "degF", "mcg": "ug", "mmhg": "mmHg", "kpa": "kPa"}
"""What people mean by these. To Pint, C is a coulomb."""


def is_common(unit: str) -> bool:
    return _COMMON.fullmatch(unit_key(unit)) is not None


def converted(amount: float, given: str, wanted: str) -> float | None:
    """`amount` in the `wanted` unit. None if the units alone do not settle it, as for mmol/L and mg/dL."""
    units = [tidy(unit).replace(" ", "").removesuffix(".") for unit in (given, wanted)]
    # G/L is a count in billions, and mM is millimolar. In lower case they would be grams and millimetres.
    if not all(map(_CONVERTIBLE.fullmatch, units)) or any(
        re.fullmatch(r"[GT]/[Ll]|.?M", unit) for unit in units
    ):
        return None
    import pint

    try:
        result = _registry().convert(amount, *map(_as_pint_writes, units))
    except (pint.PintError, ValueError):
        return None
    return float(f"{result:.12g}")


def _as_pint_writes(unit: str) -> str:
    """Exports write MG/DL, and nobody means megagrams, so letter case does not count."""
    names = [_CLINICAL.get(name, name) for name in unit.lower().split("/")]
    return "/".join(re.sub(r"([23])$", r"**\1", name) for name in names)


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
