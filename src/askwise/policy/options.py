"""The policy options, checked once for Python, the command line and requests alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from askwise._utils.arrays import Floats
from askwise._utils.limits import check_seed
from askwise.catalog.items import Catalog
from askwise.catalog.price_list import repriced
from askwise.errors import AskwiseError, suggestion
from askwise.models.base import Layout
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.mistakes import read_error_costs
from askwise.schema.cases import Schema
from askwise.structure.graph import Graph
from askwise.tasks.target import Target

ORDERS = ("dynamic", "static", "random", "thompson", "consecutive")
TIME_ORDERS = ("thompson", "consecutive")
STOPPING_RULES = ("confidence", "max_std", "min_gain", "error_costs")
OPTIONS = ("budget", *STOPPING_RULES, "order", "seed", "temperature", "graph", "catalog")


@dataclass(frozen=True)
class Policy:
    catalog: Catalog
    """At today's prices."""
    budget: float = math.inf
    confidence: float | None = None
    max_std: float | None = None
    """In the target's own units."""
    min_gain: float | None = None
    error_costs: Floats | None = None
    """(true class, predicted class)."""
    order: str = "dynamic"
    seed: int = 0
    temperature: float = 1.0
    graph: Graph | None = None
    cutoffs: Cutoffs = Cutoffs()
    void: str | None = None
    """If it departs from a calibrated policy, the sentence that takes the guarantee's place."""

    @classmethod
    def read(cls, options: Mapping[str, Any], layout: Layout, schema: Schema, target: Target) -> "Policy":
        """Check a user's options. One that is None is not set."""
        found: dict[str, Any] = {"catalog": layout.catalog}
        for name, value in options.items():
            if name not in OPTIONS:
                raise AskwiseError(f"There is no option {name!r}. {suggestion(name, OPTIONS)}", (name,))
            if value is None:
                continue
            _check_target(name, target)
            if name == "catalog":
                found[name] = repriced(layout.catalog, value)
            elif name == "graph":
                found[name] = Graph.read(value, schema, target.name)
            elif name == "error_costs":
                found[name] = read_error_costs(value, target)
            elif name == "order":
                found[name] = _order(value, layout.ordered)
            elif name == "seed":
                check_seed(value)
                found[name] = int(value)
            else:
                found[name] = _amount(name, value)
        return cls(**found)

    def to_options(self) -> dict[str, Any]:
        """The options as JSON types, which `read` takes back. The cutoffs are not among them."""
        options = {name: getattr(self, name) for name in OPTIONS} | {
            "budget": self.budget if math.isfinite(self.budget) else None,
            "error_costs": None if self.error_costs is None else self.error_costs.tolist(),
            "graph": None if self.graph is None else [list(edge) for edge in self.graph.edges],
            "catalog": {entry.name: entry.cost for entry in self.catalog.entries},
        }
        return {name: value for name, value in options.items() if value is not None}


def _check_target(name: str, target: Target) -> None:
    if target.classes is None and name in ("confidence", "error_costs"):
        raise AskwiseError(f"{name} is for classes, and {target.name!r} is a number. Use max_std.", (name,))
    if target.classes is not None and name == "max_std":
        raise AskwiseError(
            f"max_std is for numbers, and {target.name!r} is a class. Use confidence.", (name,)
        )


def _amount(name: str, value: Any) -> float:
    most = {"confidence": 1.0, "budget": math.inf}.get(name, 1e300)
    least = 1e-6 if name == "temperature" else 0.0
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not least <= value <= most or (isinstance(value, int) and value > 1e300):
        allowed = {"confidence": "from 0 to 1, such as 0.9", "temperature": "above 0"}.get(
            name, "of 0 or more"
        )
        raise AskwiseError(f"{name} must be a number {allowed}, not {value!r:.40}.", (name,))
    return float(value)


def _order(value: Any, ordered: bool) -> str:
    if value not in ORDERS:
        raise AskwiseError(f"There is no order {value!r:.40}. {suggestion(value, ORDERS)}", ("order",))
    if value in TIME_ORDERS and not ordered:
        raise AskwiseError(
            f"The order {value!r} is for time steps. Fit the model with ordered=True (--ordered).", ("order",)
        )
    return str(value)
