"""Dynamic feature acquisition: what to find out next, when to stop, and what the answer is."""

import importlib
from typing import TYPE_CHECKING, Any

from askwise.errors import AskwiseError, AskwiseWarning

if TYPE_CHECKING:
    from askwise._live.advice import Advice
    from askwise._live.case import NO_RESULT, Case
    from askwise.discovery import learn_graph
    from askwise.estimators import Classifier, Regressor, load
    from askwise.model_selection import scorer

__version__ = "0.1.0"
__all__ = [
    "NO_RESULT",
    "Advice",
    "AskwiseError",
    "AskwiseWarning",
    "Case",
    "Classifier",
    "Regressor",
    "learn_graph",
    "load",
    "scorer",
]

# Loaded on first use, so that the command line starts at once.
_HOMES = {
    "NO_RESULT": "_live.case",
    "Advice": "_live.advice",
    "Case": "_live.case",
    "Classifier": "estimators",
    "Regressor": "estimators",
    "learn_graph": "discovery",
    "load": "estimators",
    "scorer": "model_selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'askwise' has no attribute {name!r}")
    return getattr(importlib.import_module(f"askwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
