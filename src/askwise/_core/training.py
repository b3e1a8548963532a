"""From a user's data and settings to a `Fitted`."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._core.fitted import Fitted, layout_of
from askwise._core.history import History, Outcomes, read_history
from askwise._core.outcomes import recorded_labels as recorded_labels
from askwise._core.settings import Settings, find_device
from askwise._core.time_steps import fit_step_calibration
from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.threads import alongside
from askwise.errors import AskwiseError
from askwise.models import Method, fit_method, method_named, name_of
from askwise.models.base import Problem
from askwise.policy.answers import Answers
from askwise.policy.orders import fit_static_order
from askwise.policy.step import Advisor
from askwise.schema.cases import fingerprints_of
from askwise.schema.images import ImageSchema

_FOLDS = 6
"""One fold is for validation."""
_FINGERPRINTS = 2000
_STATIC_ORDER_ROWS = 512


@dataclass(frozen=True)
class _Plan:
    """The settings of one fit, with every default resolved."""

    method: Method
    horizon: int
    ordered: bool
    effort: float
    seed: int
    device: str
    options: Record
    baselines: list[str]


def fit(
    data: Any, labels: Any, settings: Settings, numeric: bool, sample_weight: Any = None, groups: Any = None
) -> Fitted:
    history = read_history(data, labels, sample_weight, groups, settings, numeric)
    method = method_named(settings.method)
    if history.outcomes.task.is_several and not method.takes_several:
        raise AskwiseError(
            f"The method {name_of(settings.method)!r} predicts a single target. "
            "For several, use 'auto', 'mixture', 'panel' or 'tree'."
        )
    on_images = isinstance(history.schema, ImageSchema)
    plan = _Plan(
        method=settings.method,
        horizon=settings.horizon_for(len(history.catalog)),
        ordered=bool(settings.ordered),
        effort=float(settings.effort),
        seed=settings.draw_seed(),
        device=find_device(settings.device),
        options=settings.options_over(method.options | (ImageSchema.OPTIONS if on_images else {})),
        baselines=_baseline_names(settings) if settings.baseline and not on_images else [],
    )
    return _fit(history, plan)


def refit(
    fitted: Fitted,
    values: Floats,
    target: Any,
    weights: Floats | None = None,
    groups: Ints | None = None,
    effort: float | None = None,
) -> Fitted:
    """A model with the settings, schema and catalog of `fitted`, from other rows that are already encoded."""
    if weights is not None:
        kept = np.flatnonzero(weights > 0)
        values = values[kept]
        target = target[kept]
        weights = weights[kept] / weights[kept].mean()
        groups = None if groups is None else groups[kept]
    outcomes = Outcomes(fitted.task, target, weights, groups)
    plan = _Plan(
        method=fitted.method,
        horizon=fitted.layout.horizon,
        ordered=fitted.layout.ordered,
        effort=effort or fitted.settings["effort"],
        seed=fitted.settings["seed"],
        device=find_device("auto"),
        options=method_named(fitted.method).options | fitted.settings["options"],
        baselines=[name for name, advisor in fitted.baselines.items() if advisor is not fitted.advisor],
    )
    return _fit(History(fitted.schema, fitted.layout.catalog, values, outcomes), plan)


def _baseline_names(settings: Settings) -> list[str]:
    """A method is not its own rival, and a tree cannot keep to time order."""
    names = [] if method_named(settings.method).is_fixed else ["panel"]
    if name_of(settings.method) != "tree" and not settings.ordered:
        names.append("tree")
    return names


def _fit(history: History, plan: _Plan) -> Fitted:
    schema = history.schema
    outcomes = history.outcomes
    task = outcomes.task
    is_table = not isinstance(schema, ImageSchema)
    rng = np.random.default_rng(plan.seed)
    fingerprints = _fingerprints(history.values, rng)
    values = history.values
    if is_table:
        task = task.with_keyed_sums(values, history.summable, outcomes.target, outcomes.weights)
        values = history.completed(rng)
    fold = task.folds(outcomes.target, _FOLDS, rng, outcomes.groups)
    problem = Problem(
        layout_of(schema, task, history.catalog, plan.horizon, plan.ordered),
        values,
        outcomes.target,
        train=np.flatnonzero(fold > 0),
        valid=np.flatnonzero(fold == 0),
        effort=plan.effort,
        seed=plan.seed,
        device=plan.device,
        options=plan.options if is_table else plan.options | {"image": schema.to_record()},
        weights=outcomes.weights,
        groups=outcomes.groups,
    )

    def fit_baselines() -> dict[str, Advisor]:
        return {name: _fit_baseline(name, problem) for name in plan.baselines}

    with _scikit_learn_silenced(), alongside(fit_baselines) as wait:
        advisor = _fit_advisor(plan.method, problem)
        if plan.ordered and task.classes is not None:
            advisor = replace(advisor, calibration=fit_step_calibration(plan.method, problem, fold))
        answers = Answers.fit(problem.unweighted()) if is_table and not task.is_several else None
        baselines = wait()
    if method_named(plan.method).is_fixed:
        baselines = {"panel": advisor} | baselines

    facts = {
        "method": name_of(plan.method),
        "effort": plan.effort,
        "seed": plan.seed,
        "options": plan.options,
        "rows": len(fold),
    }
    return Fitted(schema, task, plan.method, advisor, facts, baselines, answers, fingerprints)


@contextmanager
def _scikit_learn_silenced() -> Iterator[None]:
    """Its remarks on small classes concern our own splits, and come once for each of them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The (number of unique classes|least populated class)")
        yield


def _fingerprints(values: Any, rng: np.random.Generator) -> Ints:
    """Of a sample of the rows, read a hundred at a time since images are large."""
    sample = np.sort(rng.permutation(values.shape[0])[:_FINGERPRINTS])
    parts = np.array_split(sample, math.ceil(len(sample) / 100))
    return np.unique(np.concatenate([fingerprints_of(values[rows]) for rows in parts]))


def _fit_advisor(method: Method, problem: Problem) -> Advisor:
    model = fit_method(method, problem)
    rng = np.random.default_rng(problem.seed)
    count = len(problem.target)
    size = min(model.batch, _STATIC_ORDER_ROWS)
    if problem.weights is None:
        rows = rng.permutation(count)[:size]
    else:
        rows = rng.choice(count, size, p=problem.weights / problem.weights.sum())
    return Advisor(model, fit_static_order(model, problem.values[np.sort(rows)]))


def _fit_baseline(name: str, problem: Problem) -> Advisor:
    layout = replace(problem.layout, ordered=False)
    return _fit_advisor(name, replace(problem, layout=layout, options=method_named(name).options))
