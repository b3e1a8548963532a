"""The methods. Each is a module or package here whose `METHOD` is a `Model` class."""

import importlib
import pkgutil

from askwise.errors import AskwiseError, suggestion
from askwise.models.base import Model

_NOT_METHODS = {"base", "parts"}


def method_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name not in _NOT_METHODS]


def method_named(name: str) -> type[Model]:
    if name not in method_names():
        raise AskwiseError(f"There is no method {name!r}. {suggestion(name, method_names())}")
    return importlib.import_module(f"{__name__}.{name}").METHOD
