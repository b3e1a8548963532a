"""Quality against cost: a sweep of each stopping rule, and the fixed ways of buying beside them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.progress import track
from askwise.catalog.items import Catalog
from askwise.evaluation.held_out import HeldOut, depth_of
from askwise.evaluation.metrics import Scorer, Scores
from askwise.models.base import Model
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome

RULES = ("budget", "confidence", "max_std", "min_gain")
_CONFIDENCES = (0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999)
_EVERY_SIZE = 32


@dataclass(frozen=True)
class Point:
    curve: str
    value: float | None
    """The setting of a stopping rule, or the number of items in a fixed set."""
    scores: Scores
    options: Record = field(default_factory=dict)
    """For a stopping rule, the policy options that give this point."""

    @property
    def cost(self) -> float:
        return float(self.scores["cost"][0])


def without_rules(policy: Policy) -> Policy:
    """The same prices and order, with nothing to stop a case."""
    rules: Record = dict.fromkeys(("confidence", "max_std", "min_gain", "error_costs"))
    return replace(policy, budget=math.inf, cutoffs=Cutoffs(), **rules)


def bills_along(path: Ints, catalog: Catalog) -> Floats:
    """(cases, steps + 1): the bill after each number of items."""
    bought = np.zeros((len(path), len(catalog) + 1), bool)
    bills: list[Floats] = [np.zeros(len(path))]
    for items in path.T:
        bought[np.arange(len(path)), items] = True
        bills.append(catalog.bill(bought[:, :-1]))
    return np.stack(bills, axis=1)


class Curves:
    def __init__(self, cases: HeldOut, scorer: Scorer, policy: Policy) -> None:
        self.cases, self.scorer, self.fitted = cases, scorer, cases.fitted
        self.policy, self.catalog = without_rules(policy), policy.catalog
        items, depth = len(self.catalog), depth_of(self.fitted)
        self.whole = float(self.catalog.bill(np.ones((1, items), bool))[0])
        prices = self.catalog.prices(np.zeros((1, items), bool))[0]
        self.prices = prices[prices > 0] if self.whole else np.ones(1)
        self.replays = 5 if self.fitted.advisor.model.is_slow else 8
        """For each rule that changes the path, and so needs a replay for every value."""
        self.cap: Record = {}
        """The budget that keeps the sweeps of a wide table short."""
        if depth < items and depth * self.prices.mean() < self.whole:
            self.cap = {"budget": _rounded(depth * float(self.prices.mean()))}

    def points(self) -> list[Point]:
        sweeps: list[Callable[[], Iterator[Point]]] = [
            self._budgets,
            self._sureness,
            self._gains,
            self._fixed,
        ]
        return [point for sweep in track(sweeps, "Trying each stopping rule") for point in _distinct(sweep())]

    def below(self, cost: float) -> Point:
        """A budget a little under `cost`, where the curves may have no point."""
        return self._replayed("budget", _rounded(0.85 * cost))

    def _replayed(self, rule: str, value: float) -> Point:
        options: Record = self.cap | {rule: value}
        outcome = self.cases.replay(replace(self.policy, **options))
        return Point(rule, value, self.scorer(outcome.prediction, outcome.cost), options)

    def _budgets(self) -> Iterator[Point]:
        least = float(self.prices.min())
        most = max(least, self.cap.get("budget", self.whole))
        budgets = np.linspace(least ** (1 / 3), most ** (1 / 3), self.replays)[1:-1] ** 3
        if np.ptp(self.prices) == 0:
            budgets = (budgets / least).round() * least
        for budget in sorted({least, *(max(least, _rounded(budget)) for budget in budgets), most}):
            yield self._replayed("budget", budget)

    def _gains(self) -> Iterator[Point]:
        """Each new threshold goes into the widest gap in cost that the earlier ones left."""
        ends = (0.3 / self.prices.min(), 0.001 / self.prices.mean())
        points = [self._replayed("min_gain", _rounded(value)) for value in ends]
        while len(points) < self.replays:
            gaps = [
                (abs(math.sqrt(b.cost) - math.sqrt(a.cost)), n, middle)
                for n, (a, b) in enumerate(pairwise(points), 1)
                for high, low in [(a.options["min_gain"], b.options["min_gain"])]
                if 1.15 * low < (middle := _rounded(math.sqrt(high * low)))
            ]
            width, position, middle = max(gaps, default=(0.0, 0, 0.0))
            if not width:
                break
            points.insert(position, self._replayed("min_gain", middle))
        yield from points

    def _sureness(self) -> Iterator[Point]:
        """`confidence` and `max_std` only cut a path short, so one replay gives every value."""
        outcome = self.cases.replay(replace(self.policy, **self.cap), trace=True)
        assert outcome.trace is not None
        bills = bills_along(outcome.path, self.catalog)
        if self.fitted.layout.classes:
            rule, top = "confidence", outcome.trace.max(axis=2)
            reached = ((value, top >= value) for value in _CONFIDENCES)
        else:
            rule, std = "max_std", outcome.trace[..., 1] * self.fitted.target.scale
            low, high = np.maximum([np.quantile(std[:, -1], 0.1), std[:, 0].max()], 1e-300)
            values = sorted({_rounded(v, 3) for v in np.geomspace(low, high, 14)})
            reached = ((value, std <= value) for value in reversed(values))
        for value, sure in reached:
            yield Point(rule, value, self.scorer(*_cut(outcome, bills, sure)), self.cap | {rule: value})

    def _fixed(self) -> Iterator[Point]:
        advisor, baseline, items = self.fitted.advisor, self.fitted.baseline, len(self.catalog)
        if baseline is not advisor:
            yield from self._prefixes("static", advisor.model, advisor.static_order)
        if self.fitted.layout.ordered:
            yield from self._prefixes("consecutive", advisor.model, np.arange(items))
        if baseline is not None:
            yield from self._prefixes("panel", baseline.model, baseline.static_order)
        yield Point("everything", None, self._buying(advisor.model, np.ones((1, items), bool)))

    def _prefixes(self, curve: str, model: Model, order: Ints) -> Iterator[Point]:
        catalog, order = self.catalog, _useful(order, self.catalog)
        every = _EVERY_SIZE if self.cases.is_table else self.fitted.layout.horizon
        sizes = list(range(min(len(order), every) + 1))
        growth = 1.2 if self.cases.is_table else 1.5
        while sizes[-1] < len(order):
            sizes.append(min(len(order), math.ceil(sizes[-1] * growth)))
        for size in sizes:
            items = catalog.with_prerequisites(
                (np.isin(np.arange(len(catalog)), order[:size]) | catalog.opening)[None]
            )
            yield Point(curve, int(items.sum()), self._buying(model, items))

    def _buying(self, model: Model, items: Bools) -> Scores:
        """Every case gets `items`, (1, items), as far as they and their prerequisites were recorded."""
        catalog = self.catalog
        had = items & catalog.touched(self.cases.answered)
        while not items.all() and (stranded := had & catalog.waiting_on(~had)).any():
            had &= ~stranded
        return self.scorer(self.cases.predict(model, catalog.columns_of(had)), catalog.bill(had))


def _cut(outcome: Outcome, bills: Floats, sure: Bools) -> tuple[Floats, Floats]:
    """The prediction and the bill at the first step that is `sure`. A free item is taken even then."""
    assert outcome.trace is not None
    stops = np.c_[sure[:, :-1] & (np.diff(bills) > 0), np.ones(len(bills), bool)]
    at = np.arange(len(bills)), stops.argmax(axis=1)
    return outcome.trace[at], bills[at]


def _useful(order: Ints, catalog: Catalog) -> Ints:
    """Without the items whose columns earlier ones have all revealed."""
    known: set[int] = set()
    kept = []
    for item in order:
        if not known.issuperset(catalog.items[item].columns):
            known.update(catalog.items[item].columns)
            kept.append(item)
    return np.array(kept, int)


def _distinct(points: Iterator[Point]) -> Iterator[Point]:
    """Of neighbouring settings that buy the same, the first."""
    last = None
    for point in points:
        figures = (point.curve, np.array([values[0] for values in point.scores.values()]).tobytes())
        if figures != last:
            yield point
        last = figures


def _rounded(value: float, digits: int = 2) -> float:
    """A setting that a person can type."""
    return float(f"{value:.{digits}g}")
