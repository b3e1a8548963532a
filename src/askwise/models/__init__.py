"""The methods. Each is a module or package here whose `METHOD` is a `Model` class."""

import importlib
import pkgutil

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, suggestion
from askwise.models._patches import OnPatches
from askwise.models.base import Layout, Model, Problem


def method_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if _is_method(module.name)]


def method_named(name: str) -> type[Model]:
    if name not in method_names():
        raise AskwiseError(f"There is no method {name!r}. {suggestion(name, method_names())}")
    return importlib.import_module(f"{__name__}.{name}").METHOD


def fit_method(name: str, problem: Problem) -> Model:
    method = method_named(name)
    if problem.values.ndim > 2 and not method.takes_patches:
        return OnPatches.around(method, problem)
    return method.fit(problem)


def restore_method(name: str, record: Record, layout: Layout, on_images: bool) -> Model:
    method = method_named(name)
    if on_images and not method.takes_patches:
        return OnPatches.restore(method, record, layout)
    return method.from_record(record, layout)


def _is_method(module: str) -> bool:
    return module != "base" and not module.startswith("_")
