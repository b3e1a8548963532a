"""Quality against cost: the settings of each stopping rule, and the simple rivals beside them.

Each setting is a set of policy options, and its policy is read from them as a user's would be. So `replay`
with a point's options gives that point's figures.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.progress import track
from askwise.errors import AskwiseError
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, Scores
from askwise.policy.option_schema import Kind, options_of
from askwise.policy.options import Policy, suits
from askwise.policy.paths import Paths
from askwise.policy.step import Advisor

OWN = ("zones", "error_costs", "mean_cost", "budget", "confidence", "max_std", "min_gain")
"""The curves of the model itself. The first of them that a report has is its main one."""
RIVALS = ("panel", "cascade", "tree")
_SWEPT = ("budget", *options_of(Kind.RULE))
"""The options that a curve varies. The others stay as they are at the operating point."""
_NOT_FOR_RIVALS = ("order", "temperature", "graph", "audit")
_CONFIDENCES = (
    *(0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.83, 0.85, 0.88, 0.9, 0.92, 0.93, 0.95, 0.96),
    *(0.97, 0.98, 0.985, 0.99, 0.993, 0.995, 0.998, 0.999, 0.9999),
)
_ZONE_ODDS = 2 ** (np.arange(12, -13, -1) / 4)
"""Zones are made wider or narrower by these factors in the odds of their thresholds."""
_MISTAKE_FACTORS = (0.25, 0.5, 1, 2, 4)
"""A policy buys more or less if it is told that mistakes cost this many times what they do."""
_DEVIATIONS = 25
_AIMS = 7
_NEAR_AIMS = (0.6, 0.8, 0.9, 1.1, 1.25, 1.6)
"""Beside the operating point's own aim, these multiples of it."""
_BUDGETS = 3
_REPLAYED = 5
"""How many values of a rule are tried where each needs a replay of its own."""
_EVERY_SIZE = 32
"""Fixed panels are tried at every size up to this, and then at ever fewer sizes."""


@dataclass(frozen=True)
class Point:
    curve: str
    value: float | None
    """The setting of a stopping rule, or the number of items in a fixed set."""
    scores: Scores
    options: Record = field(default_factory=dict)
    """For a stopping rule, all the policy options that give this point."""
    incomplete: float = 0.0
    """For a stopping rule, the share of the cases that asked for something which was not recorded."""

    @property
    def cost(self) -> float:
        return float(self.scores["cost"][0])


class _Setting(NamedTuple):
    value: float
    options: Record
    policy: Policy


def options_of_policy(fitted: Fitted, policy: Policy) -> Record:
    """Those that are not at their defaults, as JSON types. Of the prices, only those that are new."""
    usual = Policy(fitted.layout.catalog).to_options()
    options = {name: value for name, value in policy.to_options().items() if value != usual.get(name)}
    if "catalog" in options:
        prices = options["catalog"]
        options["catalog"] = {name: cost for name, cost in prices.items() if cost != usual["catalog"][name]}
    if policy.error_costs is not None:
        options["error_costs"] = _by_class(policy.error_costs, fitted.task.labels)
    return options


def _by_class(costs: Floats, labels: list[Any]) -> Record:
    """`error_costs` as a user would write them."""
    return {
        str(true): {str(said): cost for said, cost in zip(labels, row, strict=True) if cost or said != true}
        for true, row in zip(labels, costs.tolist(), strict=True)
    }


class Curves:
    def __init__(self, cases: HeldOut, scorer: Scorer, options: Record) -> None:
        """`options` are those that were given for the operating point, whose policy is the scorer's."""
        self.cases = cases
        self.scorer = scorer
        self.policy = policy = scorer.policy
        self.options = options
        self.fitted = cases.fitted
        self.catalog = policy.catalog
        prices = self.catalog.prices(np.zeros((1, len(self.catalog)), bool))[0]
        self.prices = prices[prices > 0] if prices.any() else np.ones(1)
        self.cap = cases.budget_cap(policy)
        self.most = min(self.cap, float(self.catalog.bill(~policy.closed)[0]))
        """The highest bill that a sweep can reach."""

    def points(self, with_rivals: bool) -> list[Point]:
        """Buying everything comes last."""
        is_protocol = self.fitted.advisor.model.is_protocol
        sweeps: list[Callable[[], Iterator[Point]]] = [] if is_protocol else [self._thresholds]
        if not (is_protocol or self.policy.has_zones or self.policy.error_costs is not None):
            sweeps += [self._mean_costs] if self.policy.in_rounds else [self._mean_costs, self._gains]
        sweeps += [self._budgets]
        sweeps += [self._own_orders] if with_rivals and not is_protocol else []
        sweeps += [self._panels, self._trees] if with_rivals else []
        points = [point for sweep in track(sweeps, "Trying each setting") for point in _distinct(sweep())]
        wanted = np.ones((len(self.cases), len(self.catalog)), bool)
        return [*points, Point("everything", None, self._buying(None, wanted))]

    def buying_nothing(self) -> Scores:
        """With only what is free."""
        return self._buying(None, np.tile(self.catalog.opening, (len(self.cases), 1)))

    # Stopping rules

    def _settings(self, added: Iterable[tuple[float, Record]], baseline: str | None) -> list[_Setting]:
        """`added` has each setting's value and the options that it sets, from cheap to dear."""
        added = list(added)
        if (self.policy.in_rounds or self.policy.error_costs is not None) and len(added) > _REPLAYED:
            added = [added[round(at)] for at in np.linspace(0, len(added) - 1, _REPLAYED)]
        # A rival is a model of its own, so it must be told the options that calibration has set.
        standing = self.options if baseline is None else options_of_policy(self.fitted, self.policy)
        dropped = (*_SWEPT, *(_NOT_FOR_RIVALS if baseline else ()))
        settings = []
        for value, options in added:
            options = options | {
                name: standing[name] for name in standing if name not in (*dropped, *options)
            }
            with suppress(AskwiseError):  # It would stop every case at once, so a user could not give it.
                settings.append(_Setting(value, options, self._policy_of(options, baseline)))
        return settings

    def _policy_of(self, options: Record, baseline: str | None) -> Policy:
        """A rival pays the same prices, keeps to the same rounds and names a class by the same rule."""
        if baseline is None:
            return self.fitted.quiet_policy(options)
        policy = Policy.read(options, self.fitted.layout, self.fitted.schema)
        return replace(policy, cutoffs=replace(self.policy.cutoffs, stop_at=None))

    def _measured(
        self, curve: str, settings: list[_Setting], baseline: str | None, record: list[Paths] | None
    ) -> Iterator[Point]:
        """Of neighbouring settings that end every case alike, only the first is scored."""
        last = None
        for value, options, policy in settings:
            ending = self.cases.ending(policy, baseline, record)
            if last is None or policy.has_zones or not np.array_equal(ending.cost, last.cost):
                scorer = replace(self.scorer, policy=replace(policy, error_costs=self.policy.error_costs))
                scores = scorer(ending.prediction, ending.cost, ending.held_up)
                incomplete = float(np.average(ending.incomplete, weights=self.cases.weights))
                yield Point(curve, value, scores, options, incomplete)
            last = ending

    def _cut_short(
        self, curve: str, added: Iterable[tuple[float, Record]], baseline: str | None = None
    ) -> Iterator[Point]:
        """The settings of a threshold share their budget, and so one record of paths."""
        settings = self._settings(added, baseline)
        record = (
            self.cases.record(settings[0].policy, settings[0].policy.budget, baseline) if settings else None
        )
        return self._measured(curve, settings, baseline, record)

    def _values_of(self, rule: str, values: Iterable[float]) -> list[tuple[float, Record]]:
        cap = {"budget": self.cap} if math.isfinite(self.cap) else {}
        return [(value, {rule: value} | cap) for value in dict.fromkeys(values)]

    def _mean_costs(self) -> Iterator[Point]:
        """A budget that was given beside `mean_cost` stays."""
        budget = self._own_budget(math.inf) if "mean_cost" in self.options else {}
        settings = self._settings([(aim, {"mean_cost": aim} | budget) for aim in self._aims(budget)], None)
        ruled = [setting for setting in settings if setting.policy.rule is not None]
        if not ruled or self.policy.in_rounds:
            return self._measured("mean_cost", settings, None, None)
        dearest = ruled[-1].policy
        # An aim that no threshold meets has become a plain budget, which needs a replay of its own.
        as_budgets = [setting for setting in settings if setting.policy.budget < dearest.budget]
        if math.isinf(self.cap):
            record = self.cases.record(dearest, dearest.budget)
            ruled = [setting for setting in settings if setting.policy.budget == dearest.budget]
        else:
            # On a wide table, the paths go only as far as any of the settings takes them.
            rules = [rule for setting in ruled if (rule := setting.policy.rule)]
            threshold, floor = min(rule.threshold for rule in rules), max(rule.floor for rule in rules)
            furthest = replace(rules[-1], threshold=threshold, floor=floor)
            record = self.cases.paths(replace(dearest, rule=furthest))
        settings = ruled if len(ruled) >= _REPLAYED else sorted([*ruled, *as_budgets], key=itemgetter(0))
        return self._measured("mean_cost", settings, None, record)

    def _aims(self, budget: Record) -> list[float]:
        """They are denser where they are cheap, and near the operating point's own."""
        kept = {name: value for name, value in self.options.items() if name not in _SWEPT}
        curve = self.fitted.aiming.curve(self.fitted.quiet_policy(kept | budget))
        least, most = (0.0, self.most) if curve is None else curve.costs[[0, -1]]
        spaced = self._spaced(max(least, self.prices.min()), min(most, self.most), _AIMS)
        own = (self.fitted.default_options | self.options).get("mean_cost")
        if not own:
            return sorted(set(map(_rounded, spaced)))
        near = {own, *(_rounded(own * factor) for factor in _NEAR_AIMS if least < own * factor < most)}
        return sorted(
            near | {_rounded(aim) for aim in spaced if not min(near) / 1.15 < aim < max(near) * 1.15}
        )

    def _spaced(self, least: float, most: float, count: int) -> Floats:
        """Evenly in the cube root. Where all items cost the same, in whole items."""
        costs = np.linspace(least ** (1 / 3), max(least, most) ** (1 / 3), count) ** 3
        price = self.prices[0]
        return costs if np.ptp(self.prices) else np.maximum((costs / price).round(), 1) * price

    def _budgets(self, baseline: str | None = None) -> Iterator[Point]:
        """Each needs a replay of its own, so the dearest is left out. It is buying everything, or the cap."""
        least = float(self.prices.min())
        count = _AIMS if self.fitted.advisor.model.is_protocol else _BUDGETS
        budgets = {max(least, _rounded(budget)) for budget in self._spaced(least, self.most, count + 1)[:-1]}
        settings = self._settings([(budget, {"budget": budget}) for budget in sorted(budgets)], baseline)
        return self._measured(baseline or "budget", settings, baseline, None)

    def _gains(self) -> Iterator[Point]:
        """Under a budget each value needs a replay of its own."""
        count = _AIMS if math.isinf(self.cap) else _REPLAYED
        gains = np.geomspace(0.3 / self.prices.min(), 0.001 / self.prices.mean(), count)
        return self._cut_short("min_gain", self._values_of("min_gain", map(_rounded, gains)))

    def _thresholds(self, curve: str | None = None, baseline: str | None = None) -> Iterator[Point]:
        """Stopping once a prediction is sure enough: by zones, `error_costs`, `confidence` or `max_std`."""
        task = self.fitted.task
        if self.policy.has_zones:
            return self._cut_short(curve or "zones", self._zones(dense=baseline is not None), baseline)
        if self.policy.error_costs is not None:
            return self._cut_short(curve or "error_costs", self._mistakes(), baseline)
        nothing = np.zeros_like(self.cases.answered)
        prior = self.cases.predict(baseline, nothing, self.policy)
        if suits("confidence", task):
            rule = "confidence"
            values = [value for value in _CONFIDENCES if value > task.confidence(prior).max()]
        else:
            rule = "max_std"
            most = task.std(prior).min()
            least = max(
                np.quantile(task.std(self.cases.predict(baseline, ~nothing, self.policy)), 0.1), most / 30
            )
            values = (
                [_rounded(value, 3) for value in np.geomspace(most, least, _DEVIATIONS)[1:]] if most else []
            )
        # The model's own rule is shown only for comparison, while a rival must have its best setting.
        return self._cut_short(
            curve or rule, self._values_of(rule, values[:: 1 if baseline else 2]), baseline
        )

    def _zones(self, dense: bool) -> Iterator[tuple[float, Record]]:
        """The operating point with other thresholds. Its budget stays."""
        for factor in _ZONE_ODDS[:: 1 if dense else 3]:
            options = {}
            for name, sign in (("rule_out", 1), ("rule_in", -1)):
                if (threshold := getattr(self.policy, name)) is not None:
                    moved = float(special.expit(special.logit(threshold) + sign * math.log(factor)))
                    moved = _rounded(moved) if moved < 0.5 else round(1 - _rounded(1 - moved), 12)
                    options[name] = threshold if factor == 1 else moved
            yield next(iter(options.values())), options | self._own_budget(self.cap)

    def _mistakes(self) -> Iterator[tuple[float, Record]]:
        """The operating point with cheaper or dearer mistakes, which are scored at their true price."""
        assert self.policy.error_costs is not None
        for factor in _MISTAKE_FACTORS:
            costs = _by_class(factor * self.policy.error_costs, self.fitted.task.labels)
            yield factor, {"error_costs": costs} | self._own_budget(math.inf)

    def _own_budget(self, otherwise: float) -> Record:
        """The budget that the user or a calibration gave the operating point, and not one for a mean cost."""
        budget = self.options.get("budget", self.policy.budget if self.policy.mean_cost is None else math.inf)
        budget = otherwise if math.isinf(budget) else budget
        return {"budget": budget} if budget < math.inf else {}

    # Rivals

    def _own_orders(self) -> Iterator[Point]:
        if self.fitted.baselines.get("panel") is not self.fitted.advisor:
            yield from self._prefixes("static", None, lambda advisor: advisor.static_order)
        if self.fitted.layout.ordered:
            yield from self._prefixes("consecutive", None, lambda _: np.arange(len(self.catalog)))

    def _panels(self) -> Iterator[Point]:
        """The fixed panels, and the cascade unless that is the model itself."""
        if "panel" in self.fitted.baselines:
            is_rival = self.fitted.baselines["panel"] is not self.fitted.advisor
            cascade = list(self._thresholds("cascade", "panel")) if is_rival else []  # Its paths serve both.
            yield from self._prefixes("panel", "panel", lambda advisor: advisor.static_order)
            yield from cascade

    def _trees(self) -> Iterator[Point]:
        """Of the tree's settings under either rule, those that are better than every cheaper one."""
        if "tree" not in self.fitted.baselines:
            return
        best = -np.inf
        points = [*self._budgets("tree"), *self._thresholds("tree", "tree")]
        for point in sorted(points, key=lambda point: point.cost):
            quality = self.scorer.quality(point.scores)[0]
            if self.policy.has_zones or not quality <= best:
                best = quality
                yield point

    def _prefixes(
        self, curve: str, baseline: str | None, order_of: Callable[[Advisor], Ints]
    ) -> Iterator[Point]:
        """Every case gets the first items of an order. In cross-validation each fold has its own order."""
        advisor = self.fitted.advisor if baseline is None else self.fitted.baselines[baseline]
        sizes = self._sizes(len(useful_items(order_of(advisor), self.policy)))
        if curve == "static" and "panel" in self.fitted.baselines:  # It is then no rival, and a few will do.
            sizes = sorted(
                {sizes[round(at)] for at in np.linspace(0, 1, _REPLAYED + 1) ** 2 * (len(sizes) - 1)}
            )
        for size in sizes:
            items_of = partial(_first_of, order_of, size, self.policy)
            wanted = self.cases.by_fold(baseline, items_of)
            yield Point(curve, int(items_of(advisor).sum()), self._buying(baseline, wanted))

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
        had = wanted & self.cases.allowed & catalog.touched(self.cases.answered) & ~self.policy.closed
        while not wanted.all() and (blocked := had & catalog.waiting_on(~had)).any():
            had &= ~blocked
        columns = catalog.columns_of(had)
        prediction = self.cases.recorded_prediction(baseline, had)
        prediction = self.cases.predict(baseline, columns, self.policy) if prediction is None else prediction
        return score_of(self.cases, self.scorer, columns, prediction, catalog.bill(had))


def score_of(cases: HeldOut, scorer: Scorer, columns: Bools, prediction: Floats, cost: Floats) -> Scores:
    """The figures of a prediction from `columns`, (cases, columns), with no stopping rule."""
    policy = scorer.policy
    held_up = policy.has_zones and cases.is_table and np.any(policy.far(cases.cells) & columns, axis=1)
    return scorer(prediction, cost, np.asarray(held_up))


def _first_of(order_of: Callable[[Advisor], Ints], size: int, policy: Policy, advisor: Advisor) -> Bools:
    return first_items(order_of(advisor), size, policy)


def first_items(order: Ints, size: int, policy: Policy) -> Bools:
    """(items,): the first `size` useful items of `order`, those that every case gets, and prerequisites."""
    catalog = policy.catalog
    chosen = catalog.opening | catalog.always
    chosen[useful_items(order, policy)[:size]] = True
    return catalog.with_prerequisites(chosen[None])[0] & ~policy.closed[0]


def useful_items(order: Ints, policy: Policy) -> Ints:
    """`order` without the items that are unavailable, or whose columns earlier ones have all revealed."""
    catalog = policy.catalog
    known: set[int] = set()
    kept = []
    for item in order[~policy.closed[0, order]]:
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
