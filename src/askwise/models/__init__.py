"""The methods. Each is a module or package here whose `METHOD` is a `Model` class."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing, suggestion
from askwise.models._patches import OnPatches
from askwise.models.base import Layout, Model, Problem

Method = str | type[Model]
"""The name of a method in this package, or a user's own class."""
PROTOCOL = "protocol"
"""The method of an exported model. It can be opened, but not fitted."""


def method_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if _is_method(module.name)]


def method_named(method: Method) -> type[Model]:
    if method == PROTOCOL:
        raise AskwiseError("A protocol is not fitted. Fit a model with another method, and export that.")
    if isinstance(method, str):
        if method not in method_names():
            raise AskwiseError(f"There is no method {method!r}. {suggestion(method, method_names())}")
        with _needing_pytorch(method):
            return importlib.import_module(f"{__name__}.{method}").METHOD
    if not (isinstance(method, type) and issubclass(method, Model)):
        raise AskwiseError(
            f"method must be a name such as 'auto', or a subclass of askwise.models.base.Model, "
            f"not {method!r:.60}."
        )
    if inspect.isabstract(method):
        lacking = listing(sorted(method.__abstractmethods__))
        raise AskwiseError(f"The method {method.__name__} must also define {lacking}.")
    return method


def name_of(method: Method) -> str:
    return method if isinstance(method, str) else method.__name__


def fit_method(method: Method, problem: Problem) -> Model:
    return fit_method_with_early(method, problem)[0]


def fit_method_with_early(method: Method, problem: Problem) -> tuple[Model, Model]:
    """As `Model.fit_with_early`, for any method on any problem."""
    kind = method_named(method)
    if not kind.takes_weights:
        problem = problem.unweighted()
    with _needing_pytorch(method):
        if problem.values.ndim > 2 and not kind.takes_patches:
            return OnPatches.around(kind, problem)
        return kind.fit_with_early(problem)


def restore_method(method: Method, record: Record, layout: Layout, on_images: bool) -> Model:
    if method == PROTOCOL:
        return importlib.import_module(f"{__name__}._protocol").Protocol.from_record(record, layout)
    kind = method_named(method)
    if on_images and not kind.takes_patches:
        return OnPatches.restore(kind, record, layout)
    return kind.from_record(record, layout)


@contextmanager
def _needing_pytorch(method: Method) -> Iterator[None]:
    """An install that is meant only to advise may lack PyTorch."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise AskwiseError(
            f"The method {name_of(method)!r} needs PyTorch for this, and it is not installed. "
            "Run: pip install torch"
        ) from error


def _is_method(module: str) -> bool:
    return module != "base" and not module.startswith("_")
