"""What a number of independent rows can prove. `risk` is always the chance of proving something false."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import special, stats

from askwise._utils.arrays import Bools, Floats

_POWER = 0.8
_SPREADS = np.array([0.05, 0.125, 0.3, 0.75, 1.9])
"""The standard deviations of the bill, over its mean, that the stakes are tuned for."""


def most_failures(rows: int, rate: float, risk: float) -> int:
    """The most failures in `rows` that still prove a rate of at most `rate`, or -1 if no number does."""
    p_values = special.bdtr(np.arange(rows), rows, rate)
    return int((p_values <= risk).sum()) - 1


def proven_rate(failures: int, rows: int, risk: float) -> float:
    """The least rate that `failures` in `rows` prove: the upper bound of Clopper and Pearson."""
    return 1.0 if failures >= rows else float(special.bdtri(failures, rows, risk))


def chance_of_at_least(failures: int, rows: int, rate: float) -> float:
    """The p-value against the claim that failures come at no more than `rate`."""
    return float(special.bdtrc(failures - 1, rows, rate))


def rows_needed(rate: float, risk: float, true_rate: float = 0.0) -> int:
    """How many rows prove `rate`, four times in five, if failures come at a lower `true_rate`."""
    fewest = math.ceil(math.log(risk) / math.log1p(-rate))
    counts = np.unique(np.ceil(np.geomspace(fewest, 1e4 * fewest, 400)))
    likely_failures = stats.binom.ppf(_POWER, counts, true_rate)
    enough = stats.binom.cdf(likely_failures, counts, rate) <= risk
    return int(counts[enough.argmax() if enough.any() else -1])


def passed_in_turn(passes: Iterable[Any]) -> int:
    """How many tests of a sequence pass before one fails.

    If the sequence was fixed without the rows that test it, all of those hold together at the risk of one
    (Learn then Test: Angelopoulos et al. 2021, arXiv:2110.01052).
    """
    return sum(1 for _ in itertools.takewhile(bool, passes))


def last_passed(p_values: Floats, risks: Floats) -> int | None:
    """The last test of a fixed sequence to pass, by the fallback procedure of Wiens (2003).

    Each test has a risk of its own, and one that passes hands all its risk on to the next. The tests that
    pass hold together at the sum of the risks.
    """
    last = None
    available = 0.0
    for number, (p_value, risk) in enumerate(zip(p_values.tolist(), risks.tolist(), strict=True)):
        available += risk
        if available > 0 and p_value <= available:
            last = number
        else:
            available = 0.0
    return last


def stakes_for(mean: float, most: float, rows: int, risk: float) -> Floats:
    """Bets that amounts from 0 to `most` fall below `mean`, one for each of several spreads.

    A stake s turns a wealth of 1 into 1 + s (mean - amount), which stays positive. If the true mean is
    `mean` or more, the expected wealth after all rows is at most 1, so by Markov's inequality it reaches
    1 / risk with a chance of at most `risk` (Waudby-Smith and Ramdas, arXiv:2010.09686). The stakes are
    constant, so the order of the rows does not matter.
    """
    best = math.sqrt(2 * math.log(len(_SPREADS) / risk) / rows) / (_SPREADS * mean)
    return np.minimum(best, 0.95 / (most - mean))


def bets_won(log_wealth: Any, risk: float) -> Bools:
    """Whether the mean wealth over the stakes, which lie along the first axis, proves the claim."""
    return np.asarray(special.logsumexp(log_wealth, axis=0) >= math.log(len(log_wealth) / risk))
