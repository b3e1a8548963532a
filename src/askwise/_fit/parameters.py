"""An estimator's parameters, checked and with their defaults filled in."""

import importlib.util
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from sklearn.utils import check_random_state

from askwise._utils.arrays import Record
from askwise._utils.limits import check_effort, check_seed
from askwise.errors import AskwiseError, listing, suggestion
from askwise.models import Method, method_named, name_of
from askwise.models.base import Model


@dataclass(frozen=True)
class Parameters:
    """The fields are those of `askwise.Classifier`."""

    catalog: Any
    method: Method
    horizon: int | None
    ordered: bool
    effort: float
    device: str
    random_state: Any
    patch: int | None
    options: Mapping[str, Any] | None
    baseline: bool
    codebook: Any
    target_weights: Mapping[Any, float] | None
    metric: str | None = None
    goal: Mapping[str, Any] | None = None
    predictor: Any = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        check_effort(self.effort)
        if self.horizon is not None and not (isinstance(self.horizon, Integral) and self.horizon >= 1):
            raise AskwiseError(f"horizon must be a whole number of items, 1 or more, not {self.horizon!r}.")
        if not isinstance(self.target_weights, Mapping | None):
            raise AskwiseError("target_weights must be a dict from each target's name to its weight.")
        if self.threshold is not None and self.predictor is None:
            raise AskwiseError(
                "threshold goes with predictor. Give that too, or leave it out.", ("threshold",)
            )
        if not isinstance(self.goal, Mapping | None):
            raise AskwiseError('goal must be a dict of what calibrate takes, as in {"max_error": 0.05}.')
        if isinstance(self.random_state, Integral):
            check_seed(self.random_state)
        if not method_named(self.method).takes_ordered and self.ordered:
            raise AskwiseError(
                f"The method {name_of(self.method)!r} cannot keep to time order. "
                "With ordered items, use 'auto'."
            )

    def options_over(self, defaults: Record) -> Record:
        """`defaults`, with those that the user has set replaced."""
        given = dict(self.options or {})
        for name in given:
            if name not in defaults:
                hint = suggestion(name, defaults) if defaults else "It takes none."
                raise AskwiseError(f"The method {name_of(self.method)!r} has no option {name!r}. {hint}")
        return defaults | given

    def metric_among(self, metrics: tuple[str, ...], default: str) -> str:
        if self.metric is not None and self.metric not in metrics:
            raise AskwiseError(
                f"A policy for this target cannot stop for the metric {self.metric!r:.40}. "
                f"Choose from {listing(metrics)}.",
                ("metric",),
            )
        return self.metric or default

    def draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def horizon_for(self, items: int) -> int:
        if self.horizon is not None:
            return min(items, int(self.horizon))
        if self.ordered:
            return min(items, 64)
        if self.predictor is not None:
            return min(items, 30)  # A case near that model's threshold needs most of the items.
        return min(items, 30, max(10, round(math.sqrt(items))))


def find_device(asked: str, method: type[Model]) -> str:
    """The PyTorch device that `asked` means on this machine."""
    kind = str(asked).partition(":")[0]
    if kind not in ("auto", "cpu", "cuda", "mps"):
        raise AskwiseError(f"There is no device {asked!r}. Choose from 'auto', 'cpu', 'cuda' and 'mps'.")
    may_use_gpu = method.uses_device and importlib.util.find_spec("torch") is not None
    if kind == "cpu" or (kind == "auto" and not may_use_gpu):
        return "cpu"

    import torch

    if kind == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not getattr(torch, kind).is_available():
        raise AskwiseError(f"PyTorch finds no {kind} device here. Use the device 'cpu'.")
    return str(asked)
