"""The worded answer scales of questionnaires, each from its low end to its high end."""

from collections.abc import Sequence

from askwise.io.spelling import fold


def _two_sided(low: str, high: str) -> str:
    strengths = ["completely {}/totally {}/extremely {}", "strongly {}/{} strongly", "very {}", "{}"]
    strengths += ["mostly {}", "moderately {}/fairly {}", "somewhat {}/{} somewhat/tend to {}"]
    strengths += ["slightly {}/{} slightly/{} a little"]
    middle = f"neutral/undecided/neither/neither {high} nor {low}/neither {low} nor {high}"
    lows, highs = ([words.replace("{}", end) for words in strengths] for end in (low, high))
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
    """The rank of each folded answer on the scale that holds most, at least two and over half, of them."""
    words = {fold(answer) for answer in answers}
    scale = max(_RANKS, key=lambda scale: len(words & scale.keys()))
    found = {word: scale[word] for word in words & scale.keys()}
    return found if len(found) >= 2 and 2 * len(found) > len(words) else {}
