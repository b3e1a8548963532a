"""What a user asks to be guaranteed."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing, suggestion
from askwise.policy.option_schema import FIELDS
from askwise.tasks import Task

_KINDS = {
    "max_error": "max_error",
    "sensitivity": "sensitivity",
    "coverage": "coverage",
    "mean_cost": "mean_cost",
    "max_positives_low": "zones",
    "max_negatives_high": "zones",
}
"""The kind of guarantee that each field asks for."""
_SHARES = {
    "max_error": 0.05,
    "sensitivity": 0.95,
    "max_false_alarms": 0.2,
    "coverage": 0.9,
    "max_positives_low": 0.02,
    "max_negatives_high": 0.05,
    "level": 0.95,
}
"""The fields that are shares, with an example of each for messages."""


@dataclass(frozen=True)
class Goal:
    max_error: float | None = None
    sensitivity: float | None = None
    positive: Any = None
    max_false_alarms: float | None = None
    coverage: float | None = None
    mean_cost: float | None = None
    level: float = 0.95
    by_class: bool = False
    """Whether `coverage` must hold within each class."""
    max_positives_low: float | None = None
    """The share of positive cases that may end in the zone "low"."""
    max_negatives_high: float | None = None
    """The share of the other cases that may end in the zone "high"."""
    by: Any = None
    """The name of a column, or a value for each row given: the subgroups in which the promise must hold."""
    gaps: str | None = None
    """ "stay" if what is empty in the rows could not be had live either."""

    @classmethod
    def with_options(cls, given: Mapping[str, Any]) -> tuple["Goal", dict[str, Any]]:
        """The goal among the arguments of `calibrate`, and the rest, which are policy options."""
        names = {field.name for field in fields(cls)}
        for name in given.keys() - names - set(FIELDS):
            raise AskwiseError(f"There is no goal or option {name!r}. {suggestion(name, [*names, *FIELDS])}")
        goal = cls(**{name: value for name, value in given.items() if name in names})
        return goal, {name: value for name, value in given.items() if name not in names}

    def __post_init__(self) -> None:
        if len({_KINDS[name] for name in self._given}) > 1:
            raise AskwiseError(
                f"A model carries one guarantee, and this asks for {' and '.join(self._given)}. Choose one. "
                "To limit the cost of each case as well, give a budget."
            )
        if self.max_false_alarms is not None and self.sensitivity is None:
            raise _needs("max_false_alarms", "sensitivity")
        if self.gaps not in (None, "stay"):
            raise AskwiseError(f"gaps can only be 'stay', not {self.gaps!r:.40}.", ("gaps",))
        if self.by_class and self.coverage is None:
            raise _needs("by_class", "coverage")
        for name in (*_SHARES, "mean_cost"):
            value = getattr(self, name)
            if value is not None or name == "level":
                object.__setattr__(self, name, _checked(name, value))

    @property
    def _given(self) -> list[str]:
        return [name for name in _KINDS if getattr(self, name) is not None]

    @property
    def kind(self) -> str:
        """With no field given, the goal is to bound the mistakes of the policy's own zones."""
        return _KINDS[self._given[0]] if self._given else "zones"

    @property
    def field(self) -> tuple[str, ...]:
        """The argument that an error should point to."""
        return tuple(self._given[:1])

    @property
    def amount(self) -> float:
        return float(getattr(self, self._given[0]))

    @property
    def risk(self) -> float:
        """The greatest chance that the guarantee is false."""
        return 1 - self.level

    @property
    def is_per_class(self) -> bool:
        """Whether each claim is about the cases of one class, so that prevalence does not matter."""
        return self.by_class or self.kind in ("sensitivity", "zones")

    def check(self, task: Task, has_zones: bool) -> None:
        """Refuse a goal that makes no sense for this task. `has_zones` is about the policy's options."""
        if not self._given and not has_zones:
            raise AskwiseError(
                "Say what to guarantee: max_error, sensitivity, coverage, mean_cost, or max_positives_low "
                "and max_negatives_high, as in --max-error 0.05."
            )
        asked = "by_class" if self.by_class else next(iter(self._given), "rule_out")
        if self.is_per_class or self.kind == "max_error":
            task.require_classes(asked, "coverage or mean_cost")
        if self.is_per_class:
            task.require_one_target(asked, "max_error, coverage or mean_cost")
        if self.positive is not None:
            if self.kind not in ("sensitivity", "zones") and not has_zones:
                raise _needs("positive", "sensitivity or a goal for the zones")
            task.class_number(self.positive, ("positive",))
        elif self.kind == "sensitivity" or (self.kind == "zones" and not has_zones):
            raise AskwiseError(
                f"Name the class to be found, as positive (--positive): one of {listing(task.labels)}.",
                ("positive",),
            )

    def to_record(self) -> Record:
        shares = {name: value for name, value in vars(self).items() if name in (*_SHARES, "mean_cost")}
        record = {name: value for name, value in shares.items() if value is not None}
        flags = {"by_class": self.by_class, "gaps": self.gaps}
        return record | {name: value for name, value in flags.items() if value}


def _needs(name: str, other: str) -> AskwiseError:
    return AskwiseError(f"{name} goes with {other}. Give that too, or leave it out.", (name,))


def _checked(name: str, value: Any) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if name == "mean_cost":
        if not (is_number and 0 <= value < 1e300):
            raise AskwiseError(f"mean_cost must be a number of 0 or more, not {value!r:.40}.", (name,))
    elif not (is_number and 1e-9 <= value <= 1 - 1e-9):
        raise AskwiseError(
            f"{name} must be a number above 0 and below 1, such as {_SHARES[name]}, not {value!r:.40}.",
            (name,),
        )
    return float(value)
