"""Answers that are the steps of a scale: known words, numbered labels, bands, and a laboratory's grades."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from askwise.data.spelling import GAPS, LONGEST_SPELLING, fold, readings

_NUMBER = r"(?P<number>[-+]?\d{1,3})"
_LABEL = r"(?P<label>[^\W\d_].*?)"
_NUMBERED = [
    re.compile(rf"(?P<label>.*?[^\d\s.,].*?)(?P<mark> ?[(\[]){_NUMBER}[)\]]"),  # As in "2 or 3 days [1]".
    re.compile(rf"[(\[]?{_NUMBER}(?P<mark> ?[-=:.,)\]] ?| )\(?{_LABEL}\)?"),
    re.compile(rf"{_LABEL}(?P<mark> ?[(\[=:] ?| - ?| ){_NUMBER}[)\]]?"),
]
_NEGATIVE_GRADES = ("-", "(-)", "0", "neg", "negative", "nil", "none")
_TRACE_GRADES = ("±", "+/-", "+-", "-/+", "(+)", "trace", "tr")
_PLUS_GRADE = re.compile(r"\+{1,5}|\+[1-5]|[1-5]\+")
_GRADES = (
    *_NEGATIVE_GRADES,
    *_TRACE_GRADES,
    *(form for n in range(1, 6) for form in ("+" * n, f"+{n}", f"{n}+")),
)
_MOST_BANDS = 20
_AMOUNT = r"[$€£]? ?(\d[\d.,]*k?) ?[%€]?"
_UNIT = r"(?: ?[^\W\d_][^\d]{0,20})?"
_BAND = re.compile(
    rf"[(\[]?{_AMOUNT}{_UNIT}?(?: ?- ?<?| to (?:under |less than )?| bis |, ){_AMOUNT}[)\]]?{_UNIT}"
)
_BELOW = re.compile(
    rf"(?:<=?|≤|under|below|less than|fewer than|up to|unter) ?{_AMOUNT}{_UNIT}"
    rf"|{_AMOUNT}{_UNIT} (?:or|and) (?:less|fewer|under|below|younger)"
)
_ABOVE = re.compile(
    rf"(?:>=?|≥|over|above|more than|at least|über) ?{_AMOUNT}{_UNIT}"
    rf"|{_AMOUNT}(?: ?\+{_UNIT}|{_UNIT} (?:or|and) (?:more|over|above|older|up){_UNIT})"
)


class NumberedLabel(NamedTuple):
    number: int
    label: str
    marked: bool
    """Whether more than a space stands between the two."""


def _two_sided(low: str, high: str) -> str:
    """A scale from its low end to its high end. Commas part its steps, and slashes the words for one."""
    strengths = ["completely {}/totally {}/extremely {}", "strongly {}/{} strongly", "very {}", "{}"]
    strengths += ["mostly {}", "moderately {}/fairly {}", "somewhat {}/{} somewhat/tend to {}"]
    strengths += ["slightly {}/{} slightly/{} a little"]
    middle = f"neutral/undecided/neither/neither {high} nor {low}/neither {low} nor {high}"
    lows = [words.replace("{}", low) for words in strengths]
    highs = [words.replace("{}", high) for words in strengths]
    return ", ".join([*lows, middle, *reversed(highs)])


_SCALES = [
    _two_sided("disagree", "agree"),
    _two_sided("dissatisfied", "satisfied"),
    _two_sided("unsatisfied", "satisfied"),
    _two_sided("unlikely", "likely"),
    _two_sided("inaccurate", "accurate"),
    _two_sided("unimportant", "important"),
    _two_sided("unhappy", "happy"),
    _two_sided("difficult", "easy"),
    "never, almost never, very rarely, rarely/seldom, occasionally, sometimes, fairly often, "
    "often/frequently, very often/very frequently, usually/most of the time, almost always, always",
    "none of the time, a little of the time, some of the time, most of the time, all of the time",
    "not at all, several days, more than half the days, nearly every day",
    "never, yearly, monthly, weekly, daily",
    "not at all, a little/a little bit/slightly, somewhat, moderately, quite a bit, "
    "very/very much/a lot, extremely/a great deal",
    "terrible, very poor/very bad, poor/bad, fair, average, good, very good, excellent",
    "none/absent, minimal, very mild, mild, moderate, moderately severe, severe, very severe/extreme",
    "none, very low, low, medium/moderate/normal/average, high, very high",
]
_RANKS = [
    {word: rank for rank, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _SCALES
]


def ranks(answers: Sequence[object]) -> dict[str, int]:
    """The rank of each folded answer on the scale that holds most of them.

    Empty unless that scale holds at least two, and more than half.
    """
    words = {fold(answer) for answer in answers}
    scale = max(_RANKS, key=lambda scale: len(words & scale.keys()))
    found = {word: scale[word] for word in words & scale.keys()}
    return found if len(found) >= 2 and 2 * len(found) > len(words) else {}


def numbered(answer: object) -> NumberedLabel | None:
    """The number and the label of "1 - Strongly disagree" or "Agree (4)"."""
    text = fold(answer)
    for pattern in _NUMBERED if len(text) <= 2 * LONGEST_SPELLING else ():
        if match := pattern.fullmatch(text):
            return NumberedLabel(int(match["number"]), match["label"], match["mark"] != " ")
    return None


def step_numbers(answers: Sequence[object]) -> list[int] | None:
    """Each answer's number, if they are a numbered scale. The steps between its ends may have no label."""
    steps = [numbered(answer) or _bare(answer) for answer in answers]
    found = [step for step in steps if step is not None]
    numbers = [step.number for step in found]
    labels = [step.label for step in found if step.label]
    if len(set(numbers)) < len(answers) or len(labels) < 2:
        return None
    stems = {label.removesuffix("s") for label in labels}
    if len(stems) < len(labels):  # "Site 1", "Site 2"; "1 day", "2 days".
        return None
    consecutive = max(numbers) - min(numbers) + 1 == len(numbers) > 2
    return numbers if consecutive or ranks(labels) or all(step.marked for step in found) else None


def grades(answers: Sequence[object]) -> list[float] | None:
    """Each answer's height, if they are grades such as -, trace, +, ++ or 1+, 2+."""
    words = [fold(answer) for answer in answers]
    heights = [_grade(word) for word in words]
    if None in heights or not any(map(_PLUS_GRADE.fullmatch, words)):
        return None
    return [height for height in heights if height is not None]


def bands(answers: Sequence[object]) -> list[float] | None:
    """Each answer's place, if they are bands that do not overlap, such as <18, 18-29 and 30+."""
    found = [_band(fold(answer)) for answer in answers]
    spans = sorted(span for span in found if span is not None)
    if not max(len(answers), 3) <= len(spans) <= _MOST_BANDS or all(low == high for low, high in spans):
        return None
    text = fold(" ".join(map(str, answers)))
    has_range = any(-math.inf < low < high < math.inf for low, high in spans)
    are_results = not has_range and re.search("[<>≤≥]|than", text)  # As are <0.01, 0.02 and 0.05.
    if are_results or len(set(re.findall("minute|hour|day|week|month|year", text))) > 1:
        return None
    are_apart = all(low <= high for low, high in spans) and all(a[1] <= b[0] for a, b in pairwise(spans))
    return [float(spans.index(span)) for span in found if span is not None] if are_apart else None


def unseen_steps(steps: Sequence[object]) -> dict[str, int]:
    """The other steps of the scale that these belong to, each with the position of the nearest of these."""
    labelled = [numbered(step) for step in steps]
    words = [fold(step) if each is None else each.label for step, each in zip(steps, labelled, strict=True)]
    scale: Mapping[str, float] = max(_RANKS, key=lambda scale: len(scale.keys() & words))
    if grades(steps):
        scale = {word: _grade(word) or 0.0 for word in [*_GRADES, *map(fold, steps)]}
        words = list(map(fold, steps))
    if len(words) < 2 or not scale.keys() >= set(words):
        return {}
    heights = [scale[word] for word in words]
    return {
        word: min(range(len(steps)), key=lambda at: abs(heights[at] - height))
        for word, height in scale.items()
        if word not in GAPS
    }


def _band(text: str) -> tuple[float, float] | None:
    if len(text) > LONGEST_SPELLING:
        return None
    if text in ("none", "never"):
        return 0.0, 0.0
    for pattern in (_BELOW, _ABOVE, _BAND, re.compile(rf"{_AMOUNT}(?: [^\W\d_]+)?")):
        if match := pattern.fullmatch(text):
            ends = [_end(amount) for amount in match.groups() if amount]
            if any(map(math.isnan, ends)):
                return None
            return -math.inf if pattern is _BELOW else ends[0], math.inf if pattern is _ABOVE else ends[-1]
    return None


def _end(amount: str) -> float:
    """In a band, 10,000 and 10.000 are both thousands."""
    number = max(readings(amount.removesuffix("k")).values(), default=math.nan)
    return 1000 * number if amount.endswith("k") else number


def _bare(answer: object) -> NumberedLabel | None:
    match = re.fullmatch(rf"{_NUMBER}(\.0)?", fold(answer))
    return NumberedLabel(int(match["number"]), "", True) if match else None


def _grade(word: str) -> float | None:
    if _PLUS_GRADE.fullmatch(word):
        return float(word.strip("+") or len(word))
    if word in ("--", "---"):
        return 1.0 - len(word)
    if word in _NEGATIVE_GRADES:
        return 0.0
    return 0.5 if word in _TRACE_GRADES else None
