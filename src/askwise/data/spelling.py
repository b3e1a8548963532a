"""Matching what people type to the names, categories and numbers that they mean."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

_SPREADSHEET_ERRORS = (
    "#n/a #div/0! #value! #ref! #num! #name? #null! #spill! #calc! #field! #blocked! #connect! #busy! "
    "#unknown! #external! #python! #timeout! #getting_data #error! err:502 err:504 err:508 err:522 "
    # As Excel writes them in German, French, Spanish, Portuguese, Italian and Dutch.
    "#nv #wert! #bezug! #zahl! #überlauf! #valeur! #nom? #nombre! #nul! #n/d #¡div/0! #¡valor! #¡ref! "
    "#¡num! #¡nulo! #¿nombre? #valor! #nome? #núm! #nulo! #valore! #rif! #n/b #deel/0! #waarde! #verw! "
    "#getal! #naam? #leeg!"
)
BLANKS = frozenset({"", "?", "nan", "nat", "<na>", *_SPREADSHEET_ERRORS.split()})
"""These mean an empty cell in any column."""
GAPS = BLANKS | {"na", "n/a", "n.a.", "none", "null", "missing", "-", "--", "."}
"""These mean an empty cell, except in a column where they are a category."""
LONGEST_SPELLING = 100
"""No amount or date is longer. Patterns that could backtrack are never tried on longer text."""

_LONGEST_NORMALISED = 1000
"""Normalising can make a text 18 times as long."""
_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---", "\ufeff\u200b")
_PLAIN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII)

# Babel's parse_decimal refuses "$1,234.50", "(3.5)", "1 234,5" and "1'234.5", and takes "1_000" for a
# number. So amounts are matched here.
_CURRENCY = r"(?:us\$|r\$|[$€£¥₹]|usd|eur|gbp|chf)"
_AMOUNT = re.compile(
    rf"(?P<before>[-+(]?) ?{_CURRENCY}? ?(?P<minus>-?)"
    rf"(?P<digits>[\d.,][\d.,' ]*?)(?P<exponent>e[-+]?\d+)? ?{_CURRENCY}?(?P<after>[-)]?)"
)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}((,\d\d)*[, ']\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?"),
}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_BEYOND = 0.001
"""How far a censored value lies beyond its limit, as a share of the limit."""
_LIMIT = re.compile(r"(<=?|>=?|=[<>]|[≤≥⩽⩾≦≧]|(less|greater|more) than) ?", re.IGNORECASE)
_WITH_UNIT = re.compile(
    r"(?P<amount>[-+]?[\d.,]+(?:[ ']\d{3}[\d.,]*)*(?:e[-+]?\d+)?)"
    r"(?P<unit> ?(?:[^\W\d_]|[%‰°]|/ ?[^\W\d_]|[×*] ?10).{0,24}| 10[\^*]?\d+/.{1,8})",
    re.IGNORECASE,
)
_COMMON_UNIT = re.compile(
    r".*[/%‰°].*|[kmucdn]?[glm]|mcg|[mu]?mol|meq|iu|lb|oz|in|ft|mmhg|kpa|bpm|k?cal|k?hz|[fp][lg]"
    r"|m?s|sec|min|h|hr|hour|day|wk|week|month|y|yr|year"
)


def tidy(text: object) -> str:
    """`text` without extra spaces and typographic variants."""
    text = str(text)
    if not text.isascii() and len(text) <= _LONGEST_NORMALISED:
        text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    return " ".join(text.split())


def fold(text: object) -> str:
    """`text` without its letter case, extra spaces and typographic variants."""
    return tidy(text).casefold()


def fold_cells(cells: pd.Series) -> pd.Series:
    """A column as trimmed text in lower case, with "" for a null."""
    return cells.astype("string").fillna("").str.strip().str.lower().reset_index(drop=True)


def name_key(name: object) -> str:
    return fold(str(name).replace("_", " "))


class Names:
    """Finds a name as it is spelt, or else by its key where only one name has that key."""

    def __init__(self, names: Iterable[object]) -> None:
        self.exact = {str(name): number for number, name in enumerate(names)}
        self._loose: dict[str, int | None] = {}
        for name, number in self.exact.items():
            key = name_key(name)
            self._loose[key] = None if key in self._loose else number

    def find(self, name: object) -> int | None:
        number = self.exact.get(str(name).strip())
        return self._loose.get(name_key(name)) if number is None else number


def misspelling(name: str, others: Sequence[str]) -> str | None:
    """The one of `others` that looks like a typing error for `name`. Other digits make another name."""
    key = name_key(name)
    digits = re.findall(r"\d+", name)
    candidates = {name_key(other): other for other in others if re.findall(r"\d+", other) == digits}
    near = difflib.get_close_matches(key, candidates, n=1, cutoff=0.8)
    near += [other for other in candidates if sorted(other) == sorted(key)]
    return candidates[near[0]] if near else None


def is_null(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def cell_text(cell: Any) -> str:
    """A cell as trimmed text: nothing for a null, and 3 for 3.0."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if is_null(cell) else str(cell).strip()


def is_code(value: Any) -> bool:
    """Whether `value` is digits with a leading zero, which a number would lose."""
    return isinstance(value, str) and re.fullmatch(r"0\d+", value.strip()) is not None


def category_key(value: Any) -> str:
    """One key for all spellings of a category: 1, 1.0 and "1"; "Male" and " male". "007" is not 7."""
    text = "" if is_null(value) else fold(value)
    if text.isdigit() or text in GAPS:
        return text
    if not _PLAIN.fullmatch(text):
        return text.removesuffix(".")
    number = float(text)
    return str(int(number)) if number.is_integer() else repr(number)


def to_number(text: str, decimal: str = ".") -> float | None:
    """The number in "1,234.5", "$12.50" or "(3)", or None. `decimal` is the decimal mark."""
    text = fold(text)
    if decimal == "." and _PLAIN.fullmatch(text):
        return float(text)
    if len(text) > LONGEST_SPELLING:
        return None
    if re.fullmatch(r"[-+]?inf(inity)?", text):
        return float(text)
    match = _AMOUNT.fullmatch(text)
    if not match or match["digits"] == "." or not _DIGITS[decimal].fullmatch(match["digits"]):
        return None
    sign = _SIGNS.get(match["before"] + match["minus"] + match["after"])
    if sign is None:
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", match["digits"]).replace(",", ".")
    return sign * float(digits + (match["exponent"] or ""))


def readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that fits it."""
    return {mark: number for mark in ".," if (number := to_number(text, mark)) is not None}


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark of the first text that only one mark fits."""
    for text in texts:
        if ("," in text or "." in text) and len(marks := list(readings(text))) == 1:
            return marks[0]
    return None


def to_range(text: str) -> tuple[float, float] | None:
    """The ends of "50..700", or None. An end that is left out, as in "0..", is infinite."""
    low, dots, high = (part.strip() for part in text.partition(".."))
    if not dots or not (low or high):
        return None
    lows = list(readings(low or "-inf").values())
    highs = list(readings(high or "inf").values())
    return (lows[0], highs[0]) if lows and highs else None


def as_json(value: Any) -> Any:
    """A cell as a JSON type."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def in_double(cells: Any) -> Any:
    """A cell or a column in single precision means its shortest decimal form: 5.7, not 5.699999809."""
    if isinstance(cells, np.float32 | np.float16):
        return float(str(cells))
    if not isinstance(cells, pd.Series):
        return cells
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.dtype == np.float32:
        return cells.cat.rename_categories(in_double(cells.cat.categories.to_series()).tolist())
    if cells.dtype.kind != "f":
        return cells
    dense = cells.sparse.to_dense() if isinstance(cells.dtype, pd.SparseDtype) else cells
    floats = dense.to_numpy(getattr(dense.dtype, "numpy_dtype", None), na_value=np.nan)
    if floats.itemsize >= 8:
        return cells
    texts = pa.array(floats if floats.itemsize == 4 else floats.astype(str)).cast(pa.string())
    return pd.Series(texts.cast(pa.float64()).to_numpy(), cells.index, name=cells.name)


def split_list(text: str) -> list[str]:
    r"""The parts between the bars. A bar inside a part is written as \|."""
    parts = (part.replace(r"\|", "|").strip() for part in re.split(r"(?<!\\)\|", text))
    return [part for part in parts if part]


def join_list(parts: Iterable[str]) -> str:
    return "|".join(part.replace("|", r"\|") for part in parts)


def distinct_labels(labels: Mapping[str, str]) -> list[str]:
    """The label of each code. All show their code if one could be mistaken, as in 1=0|2=1."""
    codes = {category_key(code) for code in labels}
    keys = [category_key(label) for label in labels.values()]
    is_another_code = any(
        key in codes and key != category_key(code) for code, key in zip(labels, keys, strict=True)
    )
    if is_another_code or len(set(keys)) < len(keys):
        return [label if label == code else f"{code} = {label}" for code, label in labels.items()]
    return list(labels.values())


class Quantity(NamedTuple):
    """A result as laboratories write it: a number, perhaps with a limit before it and a unit after it."""

    limit: str
    """ "<", ">", or "" for a result that is not censored."""
    amount: str
    unit: str

    def beyond(self, number: float) -> float:
        """The value that stands for this result, where `number` is what its amount means."""
        step = _BEYOND * (abs(number) or 1)
        return {"<": number - step, ">": number + step, "": number}[self.limit]


def to_quantity(cell: object) -> Quantity | None:
    """The parts of "12,5", "80mg/dL" or "< 0.01 ng/mL", or None if `cell` is no such thing."""
    text = tidy(cell)
    limit = ""
    if match := _LIMIT.match(text):
        limit = "<" if re.search("[<≤⩽≦]|less", match[0].lower()) else ">"
        text = text[match.end() :]
    if readings(text):
        return Quantity(limit, text, "")
    match = _WITH_UNIT.fullmatch(text) if len(text) <= LONGEST_SPELLING else None
    if match and readings(match["amount"]):
        return Quantity(limit, match["amount"], match["unit"].strip())
    return None


def unit_key(unit: str) -> str:
    """One key for the spellings of a unit: "mm Hg" and "mmhg", "µg" and "ug", "day" and "days"."""
    key = fold(unit).replace(" ", "").replace("μ", "u").removesuffix(".")
    return key.removesuffix("s") if len(key) > 2 else key


def is_common_unit(unit: str) -> bool:
    """Whether it is a usual unit of measurement, and not the letters of a code."""
    return _COMMON_UNIT.fullmatch(unit_key(unit)) is not None


def are_stray(count: int, total: int) -> bool:
    """Whether `count` results in another unit are slips among `total`, and no real mix of units."""
    return count <= max(total / 50, min(3, total / 20))
