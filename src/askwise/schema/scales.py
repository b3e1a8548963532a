"""Answers that are the steps of a scale: known words, labels with a number, and a laboratory's grades."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from askwise.data.spelling import LONGEST_SPELLING, fold

_NUMBER = r"(?P<number>[-+]?\d{1,3})"
_LABEL = r"(?P<label>[^\W\d_].*?)"
_NUMBERED = [
    re.compile(rf"[(\[]?{_NUMBER}(?P<mark> ?[-=:.,)\]] ?| )\(?{_LABEL}\)?"),
    re.compile(rf"{_LABEL}(?P<mark> ?[(\[=:] ?| - ?| ){_NUMBER}[)\]]?"),
]
_NEGATIVE_GRADES = ("-", "(-)", "0", "neg", "negative", "nil", "none")
_TRACE_GRADES = ("±", "+/-", "+-", "-/+", "(+)", "trace", "tr")
_PLUS_GRADE = re.compile(r"\+{1,5}|\+[1-5]|[1-5]\+")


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
