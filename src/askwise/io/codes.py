"""Codes that look like numbers: diagnoses such as 250.10, and ticked options such as "1,3"."""

import re
from collections.abc import Iterable, Mapping

from askwise.errors import listing, warn
from askwise.io.spelling import GAPS, category_key, fold, name_key

_NAMED_AS_CODES = re.compile(r"icd|code|diag|\bdx|procedure|cause|version|section|chapter")
_ICD_9 = re.compile(r"\d{3}(\.\d\d?)?")
_TICKED = re.compile(r"[1-9]\d?(,[1-9]\d?)*")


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
