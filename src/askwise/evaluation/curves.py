"""Quality against cost: a sweep of each stopping rule, and the simple rivals beside them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from askwise._utils.arrays import Bools, Ints, Record
from askwise._utils.progress import track
from askwise.catalog.items import Catalog
from askwise.evaluation.held_out import HeldOut, depth_of
from askwise.evaluation.metrics import METRICS, Scorer, Scores
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import STOPPING_RULES, Policy
from askwise.policy.step import Advisor

RULES = ("budget", "confidence", "max_std", "min_gain")
"""The curves of the model itself."""
RIVALS = ("panel", "cascade", "tree")
_CURVE_OF: dict[str | None, str] = {"panel": "cascade", "tree": "tree"}
"""The curve that each baseline gives under a stopping rule."""
_CONFIDENCES = (
    *(0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.83, 0.85, 0.88, 0.9, 0.92, 0.93, 0.95, 0.96),
    *(0.97, 0.98, 0.985, 0.99, 0.993, 0.995, 0.998, 0.999, 0.9999),
)
_DEVIATIONS = 20
_EVERY_SIZE = 32
"""Fixed sets are tried at every size up to this, and then at ever fewer sizes."""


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
    """The same prices, order and rounds, with nothing to stop a case."""
    rules: Record = dict.fromkeys(STOPPING_RULES)
    return replace(policy, budget=math.inf, cutoffs=Cutoffs(), **rules)


class Curves:
    def __init__(self, cases: HeldOut, scorer: Scorer, policy: Policy) -> None:
        self.cases = cases
        self.scorer = scorer
        self.fitted = cases.fitted
        self.policy = without_rules(policy)
        self.catalog = policy.catalog
        items = len(self.catalog)
        self.full_bill = float(self.catalog.bill(np.ones((1, items), bool))[0])
        prices = self.catalog.prices(np.zeros((1, items), bool))[0]
        self.prices = prices[prices > 0] if self.full_bill else np.ones(1)
        self.replays = 5 if self.fitted.advisor.model.is_slow else 8
        """How many values are tried of each rule that changes the path, since each needs its own replay."""
        self.cap: Record = {}
        """The budget that keeps the sweeps of a wide table short."""
        depth = depth_of(self.fitted)
        if depth < items and depth * self.prices.mean() < self.full_bill:
            self.cap = {"budget": _rounded(depth * float(self.prices.mean()))}

    def points(self) -> list[Point]:
        sweeps: list[Callable[[], Iterator[Point]]] = [self._budgets]
        if not self.fitted.advisor.model.is_protocol:
            sweeps += [self._confidences, self._gains, self._own_orders]
        sweeps += [self._panels, self._trees, self._everything]
        return [point for sweep in track(sweeps, "Trying each stopping rule") for point in _distinct(sweep())]

    def below(self, cost: float) -> Point:
        """A budget a little under `cost`, where the curves may have no point."""
        return self._replayed("budget", _rounded(0.85 * cost))

    def _policy_of(self, baseline: str | None, options: Record) -> Policy:
        """A rival pays the same prices and keeps to the same rounds, but follows its own order."""
        policy = replace(self.policy, **options)
        return policy if baseline is None else replace(policy, order="dynamic", graph=None, audit=None)

    def _replayed(self, rule: str, value: float, baseline: str | None = None) -> Point:
        options: Record = self.cap | {rule: value}
        outcome = self.cases.replay(self._policy_of(baseline, options), baseline)
        scores = self.scorer(outcome.prediction, outcome.cost)
        return Point(_CURVE_OF.get(baseline, rule), value, scores, options)

    def _budgets(self, baseline: str | None = None) -> Iterator[Point]:
        """From the lowest price to the full bill, evenly spaced in the cube root."""
        least = float(self.prices.min())
        most = max(least, self.cap.get("budget", self.full_bill))
        between = np.linspace(least ** (1 / 3), most ** (1 / 3), self.replays)[1:-1] ** 3
        if np.ptp(self.prices) == 0:
            between = (between / least).round() * least
        for budget in sorted({least, *(max(least, _rounded(budget)) for budget in between), most}):
            yield self._replayed("budget", budget, baseline)

    def _gains(self) -> Iterator[Point]:
        """From a high `min_gain` to a low one. Each new value goes into the widest gap in cost so far."""
        ends = (0.3 / self.prices.min(), 0.001 / self.prices.mean())
        points = [self._replayed("min_gain", _rounded(value)) for value in ends]
        while len(points) < self.replays:
            gaps = []
            for position, (cheap, costly) in enumerate(pairwise(points), 1):
                low = costly.options["min_gain"]
                middle = _rounded(math.sqrt(cheap.options["min_gain"] * low))
                width = abs(math.sqrt(costly.cost) - math.sqrt(cheap.cost))
                if width and middle > 1.15 * low:
                    gaps.append((width, position, middle))
            if not gaps:
                break
            _, position, middle = max(gaps)
            points.insert(position, self._replayed("min_gain", middle))
        yield from points

    def _confidences(self, baseline: str | None = None) -> Iterator[Point]:
        """`confidence` and `max_std` only cut a path short, so one replay gives every value of them.

        That is not so in rounds, whose items depend on the threshold. There a few values are replayed.
        """
        task = self.fitted.task
        one_at_a_time = self.cap | {"rounds": None, "per_round": None}
        paths = self.cases.paths(self._policy_of(baseline, one_at_a_time), baseline)
        if task.is_numeric:
            rule = "max_std"
            std = task.std(paths.prediction)
            least, most = np.maximum([np.quantile(std[:, -1], 0.1), std[:, 0].max()], 1e-300)
            values = sorted(
                {_rounded(value, 3) for value in np.geomspace(least, most, _DEVIATIONS)}, reverse=True
            )
            steps_by_value = {value: paths.steps_until(std <= value) for value in values}
        else:
            rule = "confidence"
            confidence = task.confidence(paths.prediction)
            always_met = 1 / max(part.class_count for part in task.parts)
            values = [value for value in _CONFIDENCES if value > always_met]
            steps_by_value = {value: paths.steps_until(confidence >= value) for value in values}
        # Of the values that stop every case in the same place, the first.
        first_values = {steps.tobytes(): value for value, steps in reversed(steps_by_value.items())}
        values = [value for value in steps_by_value if value in first_values.values()]
        if self.policy.in_rounds:
            for position in np.unique(np.linspace(0, len(values) - 1, self.replays).round().astype(int)):
                yield self._replayed(rule, values[position], baseline)
            return
        for value in values:
            steps = steps_by_value[value]
            scores = self.scorer(paths.after(steps), paths.bills(steps))
            yield Point(_CURVE_OF.get(baseline, rule), value, scores, self.cap | {rule: value})

    def _own_orders(self) -> Iterator[Point]:
        if self.fitted.baselines.get("panel") is not self.fitted.advisor:
            yield from self._prefixes("static", None, lambda advisor: advisor.static_order)
        if self.fitted.layout.ordered:
            yield from self._prefixes("consecutive", None, lambda _: np.arange(len(self.catalog)))

    def _panels(self) -> Iterator[Point]:
        """The fixed panels, and the cascade unless that is the model itself."""
        if "panel" in self.fitted.baselines:
            yield from self._prefixes("panel", "panel", lambda advisor: advisor.static_order)
            if self.fitted.baselines["panel"] is not self.fitted.advisor:
                yield from self._confidences("panel")

    def _trees(self) -> Iterator[Point]:
        """Of the tree's settings under either rule, those that are better than every cheaper one."""
        if "tree" not in self.fitted.baselines:
            return
        metric = self.scorer.names[0]
        best = -np.inf
        for point in sorted(
            [*self._budgets("tree"), *self._confidences("tree")], key=lambda point: point.cost
        ):
            quality = METRICS[metric].sign * point.scores[metric][0]
            if not quality <= best:
                best = quality
                yield point

    def _everything(self) -> Iterator[Point]:
        wanted = np.ones((len(self.cases), len(self.catalog)), bool)
        yield Point("everything", None, self._buying(None, wanted))

    def _prefixes(
        self, curve: str, baseline: str | None, order_of: Callable[[Advisor], Ints]
    ) -> Iterator[Point]:
        """Every case gets the first items of an order. In cross-validation each fold has its own order."""
        catalog = self.catalog
        advisor = self.fitted.advisor if baseline is None else self.fitted.baselines[baseline]
        for size in self._sizes(len(useful_items(order_of(advisor), catalog))):
            items_of = partial(_first_of, order_of, size, catalog)
            wanted = self.cases.by_fold(baseline, items_of)
            count = int(items_of(advisor).sum())
            yield Point(curve, count, self._buying(baseline, wanted))

    def _sizes(self, longest: int) -> list[int]:
        every = _EVERY_SIZE if self.cases.is_table else self.fitted.layout.horizon
        growth = 1.2 if self.cases.is_table else 1.5
        sizes = list(range(min(longest, every) + 1))
        while sizes[-1] < longest:
            sizes.append(min(longest, math.ceil(sizes[-1] * growth)))
        return sizes

    def _buying(self, baseline: str | None, wanted: Bools) -> Scores:
        """Each case gets its `wanted` items, (cases, items), as far as they can be had."""
        catalog = self.catalog
        had = wanted & self.cases.allowed & catalog.touched(self.cases.answered)
        while not wanted.all() and (blocked := had & catalog.waiting_on(~had)).any():
            had &= ~blocked
        return self.scorer(self.cases.predict(baseline, catalog.columns_of(had)), catalog.bill(had))


def _first_of(order_of: Callable[[Advisor], Ints], size: int, catalog: Catalog, advisor: Advisor) -> Bools:
    return first_items(order_of(advisor), size, catalog)


def first_items(order: Ints, size: int, catalog: Catalog) -> Bools:
    """(items,): the first `size` useful items of `order`, those that every case gets, and prerequisites."""
    chosen = catalog.opening | catalog.always
    chosen[useful_items(order, catalog)[:size]] = True
    return catalog.with_prerequisites(chosen[None])[0]


def useful_items(order: Ints, catalog: Catalog) -> Ints:
    """`order` without the items whose columns earlier ones have all revealed."""
    known: set[int] = set()
    kept = []
    for item in order:
        columns = catalog.items[item].columns
        if not known.issuperset(columns):
            known.update(columns)
            kept.append(item)
    return np.array(kept, int)


def _distinct(points: Iterator[Point]) -> Iterator[Point]:
    """Of neighbouring settings that give the same figures, the first."""
    last = None
    for point in points:
        figures = (point.curve, np.array([values[0] for values in point.scores.values()]).tobytes())
        if figures != last:
            yield point
        last = figures


def _rounded(value: float, digits: int = 2) -> float:
    """A setting that a person can type."""
    return float(f"{value:.{digits}g}")
