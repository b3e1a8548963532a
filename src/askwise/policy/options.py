"""A user's options, read against a model, as the policy that the step follows."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools, Floats
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog
from askwise.catalog.price_list import repriced
from askwise.data.spelling import Names, fold
from askwise.errors import AskwiseError, listing, suggestion
from askwise.models.base import Layout
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.metric_rule import MetricRule
from askwise.policy.mistakes import read_error_costs, read_stake
from askwise.policy.option_schema import (
    FIELDS,
    TIME_ORDERS,
    Kind,
    OnlyFor,
    PolicyOptions,
    checked,
    marker,
    options_of,
)
from askwise.schema.cases import Schema
from askwise.structure.graph import Graph
from askwise.tasks import Task

OPTIONS = tuple(FIELDS)
_THRESHOLDS = options_of(Kind.RULE, Kind.ZONE)
STOPPING_RULES = options_of(Kind.RULE, Kind.ZONE, Kind.MISTAKES)
_ONLY_FOR = {name: marker(name, OnlyFor) for name in FIELDS}
_KEEP_THE_GUARANTEE = options_of(Kind.NEUTRAL)
_VOID = "The guarantee no longer applies, because {} differs from the policy that was calibrated."
_PLAINLY_POSITIVE = ("1", "1.0", "true", "yes", "positive")


@dataclass(frozen=True)
class Policy(PolicyOptions):
    """The fields of `PolicyOptions`, with files read and names resolved, and what calibration adds."""

    catalog: Catalog = field()
    """At today's prices."""
    budget: float = field(default=math.inf, kw_only=True)
    error_costs: Floats | None = field(default=None, kw_only=True)
    """(true class, predicted class)."""
    graph: Graph | None = field(default=None, kw_only=True)
    unavailable: tuple[str, ...] | None = field(default=None, kw_only=True)
    confirmed: tuple[str, ...] | None = field(default=None, kw_only=True)
    schema: Schema | None = field(default=None, kw_only=True, compare=False, repr=False)
    """It knows which values are far. Without one, none is."""
    positive_class: int | None = None
    """The number of the class `positive`."""
    cutoffs: Cutoffs = Cutoffs()
    rule: MetricRule | None = None
    """What `mean_cost` comes to, or the rule that `fit` chose."""
    void: str | None = None
    """If it departs from a calibrated policy, the sentence that takes the guarantee's place."""

    @property
    def in_rounds(self) -> bool:
        """Whether several items may be advised at once."""
        return self.rounds is not None or self.per_round is not None

    @property
    def has_zones(self) -> bool:
        return self.rule_out is not None or self.rule_in is not None

    @property
    def has_thresholds(self) -> bool:
        """Whether a case stops once its prediction is sure enough."""
        return self.confidence is not None or self.max_std is not None or self.has_zones

    @property
    def weighs_gain(self) -> bool:
        """Whether a case stops once going on gains too little."""
        rules = (self.min_gain, self.error_costs, self.cutoffs.stop_at, self.rule)
        return any(rule is not None for rule in rules)

    @property
    def has_stopping_rule(self) -> bool:
        """Whether a case may stop while something still fits its budget."""
        return self.has_thresholds or self.weighs_gain

    def without_rules(self) -> "Policy":
        """The same prices, order and rounds, with nothing to stop a case."""
        rules: dict[str, Any] = dict.fromkeys(STOPPING_RULES)
        return replace(self, budget=math.inf, cutoffs=Cutoffs(), rule=None, stake=None, **rules)

    @lazy
    def closed(self) -> Bools:
        """(1, items): the items that are `unavailable`, or that need a fee which is."""
        return self.catalog.closed_by(self.unavailable or ())

    @lazy
    def stake_column(self) -> int | None:
        """The column of the model that `stake` names, if it names one that holds numbers."""
        if self.schema is None or not isinstance(self.stake, str):
            return None
        column = Names(self.schema.names).find(self.stake)
        return column if column is not None and not self.schema.levels[column] else None

    def far(self, values: Floats) -> Bools:
        """(cases, columns): the values that lie far outside what training saw, and are not `confirmed`."""
        if self.schema is None:
            return np.zeros(values.shape[:2], bool)
        far = self.schema.unusual(values)
        if self.confirmed:
            far &= ~np.isin(self.schema.names, self.confirmed)
        return far

    @classmethod
    def read(cls, options: Mapping[str, Any], layout: Layout, schema: Schema) -> "Policy":
        """Check a user's options. One that is None is not set."""
        given = _resolved(options, layout.catalog, layout, schema)
        given.setdefault("catalog", layout.catalog)
        return cls(**given, schema=schema)._completed(layout.task)

    def overridden(self, options: Mapping[str, Any], layout: Layout, schema: Schema) -> "Policy":
        """`options` on top of this calibrated policy. A change to it voids the guarantee.

        New prices replace only those that they name. A new stopping rule replaces all the calibrated ones.
        """
        given = _resolved(options, self.catalog, layout, schema)
        if not given:
            return self
        policy = replace(self, **given)
        before, after = self.to_options(), policy.to_options()
        changed = [name for name in given if before.get(name) != after.get(name)]
        if isinstance(self.stake, str) and not isinstance(policy.stake, str):
            changed.remove(
                "stake"
            )  # A live case gives as a number what the calibrated rows held in a column.
        if any(name in STOPPING_RULES for name in changed):
            thresholds: dict[str, Any] = {name: given.get(name) for name in _THRESHOLDS}
            policy = replace(policy, cutoffs=replace(policy.cutoffs, stop_at=None), **thresholds)
        if voiding := [name for name in changed if name not in _KEEP_THE_GUARANTEE]:
            policy = replace(policy, void=_VOID.format(" and ".join(voiding)))
        return policy._completed(layout.task)

    def to_options(self) -> dict[str, Any]:
        """The options as JSON types, which `read` takes back. The cutoffs are not among them."""
        options = {name: getattr(self, name) for name in OPTIONS} | {
            "budget": self.budget if math.isfinite(self.budget) else None,
            "error_costs": None if self.error_costs is None else self.error_costs.tolist(),
            "graph": None if self.graph is None else [list(edge) for edge in self.graph.edges],
            "unavailable": list(self.unavailable) if self.unavailable else None,
            "confirmed": list(self.confirmed) if self.confirmed else None,
            "catalog": {entry.name: entry.cost for entry in self.catalog.entries},
        }
        return {name: value for name, value in options.items() if value is not None}

    def _completed(self, task: Task) -> "Policy":
        """With the positive class settled, once the options have been checked against each other."""
        if self.rule_out is not None and self.rule_in is not None and self.rule_out >= self.rule_in:
            raise AskwiseError(
                f"rule_out ({self.rule_out:g}) must be below rule_in ({self.rule_in:g}). Both are "
                "probabilities of the positive class, as in rule_out=0.02 and rule_in=0.8.",
                ("rule_out",),
            )
        if self.stake is not None and self.error_costs is None:
            raise AskwiseError("stake multiplies error_costs. Give those too, or leave it out.", ("stake",))
        if self.positive is None and not self.has_zones:
            return self
        positive = _plainly_positive(task) if self.positive is None else self.positive
        return replace(self, positive=positive, positive_class=task.class_number(positive))


def has_stopping_option(options: Mapping[str, Any]) -> bool:
    """If not, a model follows the policy that `fit` chose."""
    return any(options.get(name) is not None for name in ("budget", *STOPPING_RULES))


def suits(name: str, task: Task) -> bool:
    """Whether an option makes sense for this kind of target."""
    only_for = _ONLY_FOR[name]
    if only_for is None:
        return True
    if only_for.models == "one class target" and task.is_several:
        return False
    return task.is_numeric == (only_for.models == "numbers")


def _resolved(options: Mapping[str, Any], prices: Catalog, layout: Layout, schema: Schema) -> dict[str, Any]:
    """The options that are set, as the fields of a `Policy`. New prices are laid over `prices`."""
    task = layout.task
    given = checked(options)
    for name in given:
        if not suits(name, task):
            raise _unsuited(name, task)
    if given.get("order") in TIME_ORDERS and not layout.ordered:
        raise AskwiseError(
            f"The order {given['order']!r} is for time steps. Fit the model with ordered=True (--ordered).",
            ("order",),
        )
    if "unavailable" in given:
        given["unavailable"] = _entries(_names(given, "unavailable"), prices)
    if "confirmed" in given:
        given["confirmed"] = _columns(_names(given, "confirmed"), schema)
    if "catalog" in given:
        given["catalog"] = repriced(prices, given["catalog"], schema)
    if "graph" in given:
        given["graph"] = Graph.read(given["graph"], schema, task.name)
    if "error_costs" in given:
        given["error_costs"] = read_error_costs(given["error_costs"], task)
    if "stake" in given:
        given["stake"] = read_stake(given["stake"])
    if "positive" in given:
        given["positive"] = task.labels[task.class_number(given["positive"], ("positive",))]
    return given


def _unsuited(name: str, task: Task) -> AskwiseError:
    if task.is_numeric:
        message = f"{name} is for classes, and {task.name!r} is a number. Use max_std."
    elif name == "max_std":
        message = f"max_std is for numbers, and {task.name!r} is a class. Use confidence."
    else:
        message = f"{name} is for a single target, and this model has {len(task.parts)}. Use confidence."
    return AskwiseError(message, (name,))


def _names(given: Mapping[str, Any], option: str) -> list[str]:
    """From a collection of names, or from a single one."""
    names = given[option]
    if isinstance(names, str):
        return [names]
    if not isinstance(names, Collection):
        raise AskwiseError(f"{option} must be a list of names, not {names!r:.40}.", (option,))
    return list(dict.fromkeys(map(str, names)))


def _entries(names: list[str], catalog: Catalog) -> tuple[str, ...]:
    """The catalog's own spelling of each item or fee."""
    found = set()
    for name in names:
        if (entry := catalog.entry_named(name)) is None:
            hint = suggestion(name, (entry.name for entry in catalog.entries))
            raise AskwiseError(
                f"unavailable names {name!r:.60}, which is not an item. {hint}", ("unavailable",)
            )
        found.add(entry.name)
    return tuple(sorted(found))


def _columns(names: list[str], schema: Schema) -> tuple[str, ...]:
    """The schema's own spelling of each column, or of the parts of one that was split."""
    found = (schema.sources.get(name) or [schema.number_of(name, ("confirmed",))] for name in names)
    return tuple(schema.names[column] for columns in found for column in columns)


def _plainly_positive(task: Task) -> Any:
    """Of two classes, the one that is called yes, true, positive or 1. Codes 1 and 2 say nothing."""
    found = [label for label in task.labels if fold(label) in _PLAINLY_POSITIVE]
    if task.labels == [1, 2] or len(task.labels) != 2 or len(found) != 1:
        raise AskwiseError(
            f"Name the class to rule out or in, as positive (--positive): one of {listing(task.labels)}.",
            ("positive",),
        )
    return found[0]
