"""What a user asks to be promised."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing
from askwise.tasks.target import Target

KINDS = ("max_error", "sensitivity", "coverage", "mean_cost")
_SHARES = {"max_error": 0.05, "sensitivity": 0.95, "max_false_alarms": 0.2, "coverage": 0.9, "level": 0.95}
"""With an example of each."""


@dataclass(frozen=True)
class Goal:
    max_error: float | None = None
    sensitivity: float | None = None
    positive: Any = None
    max_false_alarms: float | None = None
    coverage: float | None = None
    mean_cost: float | None = None
    level: float = 0.95

    def __post_init__(self) -> None:
        for name in ("positive", "max_false_alarms"):
            if self.sensitivity is None and getattr(self, name) is not None:
                raise AskwiseError(f"{name} goes with sensitivity. Give that too, or leave it out.", (name,))
        given = [name for name in KINDS if getattr(self, name) is not None]
        if not given:
            raise AskwiseError(
                "Say what to guarantee: max_error, sensitivity, coverage or mean_cost, "
                "as in --max-error 0.05."
            )
        if len(given) > 1:
            raise AskwiseError(
                f"A model carries one guarantee, and this asks for {' and '.join(given)}. Choose one. "
                "To limit the cost of each case as well, give a budget."
            )
        for name in (*_SHARES, "mean_cost"):
            if (value := getattr(self, name)) is not None or name == "level":
                object.__setattr__(self, name, _checked(name, value))

    @property
    def kind(self) -> str:
        return next(name for name in KINDS if getattr(self, name) is not None)

    @property
    def amount(self) -> float:
        return float(getattr(self, self.kind))

    @property
    def risk(self) -> float:
        """The greatest chance that the promise is false."""
        return 1 - self.level

    def check(self, target: Target) -> None:
        """Refuse a goal that makes no sense for this target."""
        if target.classes is None and self.kind in ("max_error", "sensitivity"):
            raise AskwiseError(
                f"{self.kind} is for classes, and {target.name!r} is a number. Use coverage or mean_cost.",
                (self.kind,),
            )
        if self.sensitivity is not None:
            if self.positive is None:
                raise AskwiseError(
                    f"Name the class to be found, as positive (--positive): one of {listing(target.labels)}.",
                    ("positive",),
                )
            target.class_number(self.positive, ("positive",))

    def to_record(self) -> Record:
        return {name: value for name, value in vars(self).items() if value is not None and name != "positive"}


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
