"""Giving a column of text the dtype of its cells, where that loses nothing.

Some codes only look like numbers: 007, diagnoses such as 250.10, and ticked options such as "1,3".
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from askwise.data.spelling import GAPS, category_key, fold, name_key
from askwise.errors import listing, warn

_NAMED_AS_CODES = re.compile(r"icd|code|diag|\bdx|procedure|cause|version|section|chapter")
_ICD_9 = re.compile(r"\d{3}(\.\d\d?)?")
_TICKED = re.compile(r"[1-9]\d?(,[1-9]\d?)*")
_GAPS = pa.array([spelt for gap in GAPS - {"none"} for spelt in (gap, gap.upper())])
_OPPOSITES = [{"yes", "no"}, {"y", "n"}, {"true", "false"}, {"positive", "negative"}, {"pos", "neg"}]
_ONE = pa.scalar(1.0)
_SAMPLE_ROWS = 500


def twin_spellings(texts: Iterable[object]) -> list[str]:
    """The first two texts that are one number with more or fewer zeros after the point, if there are any."""
    seen: dict[str, str] = {}
    for text in texts:
        if isinstance(text, str) and re.fullmatch(r"\d+\.\d+", text := text.strip()):
            first = seen.setdefault(category_key(text), text)
            if first != text:
                return [first, text]
    return []


def need_text(categories: Iterable[object]) -> bool:
    """Whether a category would be lost if a file's cells became numbers, as "250.10" and "-" would."""
    texts = [fold(category) for category in categories if isinstance(category, str)]
    return any(text in GAPS or (text.endswith("0") and category_key(text) != text) for text in texts)


def are_decimal_codes(name: str, counts: Mapping[str, int]) -> bool:
    """Whether a column of numbers holds codes, because both 250.1 and 250.10 recur in it.

    Doses typed by hand can look the same. So the column must be named like codes, or all its cells must have
    the form of a diagnosis. Otherwise a warning leaves it open.
    """
    if _NAMED_AS_CODES.search(name_key(name)):
        return bool(twin_spellings(counts))
    recurring = [text for text, count in counts.items() if count > 1]
    twins = twin_spellings(recurring)
    if not twins or len(recurring) <= len(counts) / 2:
        return False
    if all(_ICD_9.fullmatch(text) for text in counts if fold(text) not in GAPS):
        return True
    warn(
        f"In {name!r}, {listing(twins)} are read as one number. "
        "If they are different codes, name the column in --categorical."
    )
    return False


def may_be_ticked(texts: Iterable[object]) -> bool:
    """Whether cells such as "1,3" look more like lists of ticked options than like decimal commas."""
    given = {fold(text) for text in texts} - GAPS
    if not all(map(_TICKED.fullmatch, given)):
        return False
    lists = [[int(code) for code in text.split(",")] for text in given]
    if any(len(set(codes)) < len(codes) for codes in lists):
        return False
    leading = {codes[0] for codes in lists}
    following = {code for codes in lists for code in codes[1:]}
    if following <= {5, 25, 75}:  # Halves and quarters.
        return False
    rising = all(codes == sorted(codes) for codes in lists)
    return following <= leading or (rising and not leading.isdisjoint(following))


def as_arrow(cells: pd.Series) -> pa.ChunkedArray:
    array = pa.array(cells, from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def in_double(cells: Any) -> Any:
    """A cell or a column in single precision means its shortest decimal form: 5.7, not 5.699999809."""
    if isinstance(cells, np.float32 | np.float16):
        return float(str(cells))
    if not isinstance(cells, pd.Series) or cells.dtype.kind != "f":
        return cells
    floats = cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None), na_value=np.nan)
    if floats.itemsize >= 8:
        return cells
    texts = pa.array(floats if floats.itemsize == 4 else floats.astype(str)).cast(pa.string())
    return pd.Series(texts.cast(pa.float64()).to_numpy(), cells.index, name=cells.name)


def plain_numbers(texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A whole column as floats, fast, if each cell is a plain number or a gap."""
    gaps = _GAPS.cast(texts.type)
    try:
        pc.cast(_without(texts[:20], gaps), pa.float64())  # A cast that fails is slow on a long column.
        return pc.cast(_without(texts, gaps), pa.float64())
    except pa.ArrowInvalid:
        return None


def are_codes(name: str, texts: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    """Whether `numbers` would lose what the texts say: the zeros of 007 or 250.10, or the grade "-"."""
    with_zero = texts.filter(pc.and_(pc.starts_with(texts, "0"), pc.greater_equal(numbers, _ONE)))
    if len(with_zero) and _any(pc.match_substring_regex(with_zero, r"^0\d+$")):
        return True
    if numbers.null_count and _any(pc.starts_with(texts, "+")) and _any(pc.equal(texts, "-")):
        return True
    sample = texts[:_SAMPLE_ROWS]
    if not _any(pc.match_substring_regex(sample, r"\.\d+0$")):
        return False
    return are_decimal_codes(name, Counter(sample.drop_null().to_pylist()))


def typed(name: str, texts: pa.ChunkedArray, bare_na: bool) -> pd.Series:
    """Plain numbers, and true and false, get their dtype. Anything else stays text.

    With `bare_na`, NA beside yes and no is an empty cell.
    """
    numbers = plain_numbers(texts)
    if numbers is None:
        return _words(texts, bare_na)
    if are_codes(name, texts, numbers):
        return texts.to_pandas()
    if numbers.null_count == len(numbers) or _any(pc.match_substring(texts[:100], ".")):
        return numbers.to_pandas()
    try:
        integers = pc.cast(pc.if_else(numbers.is_valid(), texts, None), pa.int64())
    except pa.ArrowInvalid:
        return numbers.to_pandas()
    return _series(integers, pd.Int64Dtype())


def _words(texts: pa.ChunkedArray, bare_na: bool) -> pd.Series:
    words = set(pc.utf8_lower(texts.unique().drop_null()).unique()[:4].to_pylist())
    if bare_na and "na" in words and words - {"na"} in _OPPOSITES:
        texts = _without(texts, pa.array(["NA"], texts.type))
        words = set(pc.utf8_lower(texts.unique().drop_null()).to_pylist())
    if words <= {"true", "false"}:
        return _series(pc.equal(pc.utf8_lower(texts), "true"), pd.BooleanDtype())
    return texts.to_pandas()


def _series(values: pa.ChunkedArray, nullable: object) -> pd.Series:
    return values.to_pandas(types_mapper=lambda _: nullable if values.null_count else None)


def _without(texts: pa.ChunkedArray, gaps: pa.Array) -> pa.ChunkedArray:
    found = pc.is_in(texts, gaps)
    return pc.if_else(found, None, texts) if _any(found) else texts


def _any(truths: pa.ChunkedArray) -> bool:
    return bool(pc.any(truths).as_py())
