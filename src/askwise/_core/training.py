"""From a user's data and settings to a `Fitted`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._core.fitted import Fitted, layout_of
from askwise._core.history import EncodedOutcomes, History, read_history
from askwise._core.overlap import training_fingerprints
from askwise._core.parameters import Parameters, find_device
from askwise._core.time_steps import fit_step_calibration
from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.threads import alongside
from askwise.errors import AskwiseError
from askwise.models import Method, fit_method, method_named, name_of
from askwise.models._mixture.simulator import Simulator
from askwise.models.base import Problem
from askwise.policy.orders import fit_static_order
from askwise.policy.step import Advisor
from askwise.schema.images import ImageSchema

_FOLDS = 6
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
    data: Any,
    labels: Any,
    parameters: Parameters,
    numeric: bool,
    sample_weight: Any = None,
    groups: Any = None,
) -> Fitted:
    history = read_history(data, labels, sample_weight, groups, parameters, numeric)
    method = method_named(parameters.method)
    if history.outcomes.task.is_several and not method.takes_several:
        raise AskwiseError(
            f"The method {name_of(parameters.method)!r} predicts a single target. "
            "For several, use 'auto', 'mixture', 'panel' or 'tree'."
        )
    plan = _Plan(
        method=parameters.method,
        horizon=parameters.horizon_for(len(history.catalog)),
        ordered=bool(parameters.ordered),
        effort=float(parameters.effort),
        seed=parameters.draw_seed(),
        device=find_device(parameters.device, method),
        options=parameters.options_over(method.options | ({} if history.is_table else ImageSchema.OPTIONS)),
        baselines=_baseline_names(parameters) if parameters.baseline and history.is_table else [],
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
    outcomes = EncodedOutcomes(fitted.task, target, weights, groups)
    method = method_named(fitted.method)
    plan = _Plan(
        method=fitted.method,
        horizon=fitted.layout.horizon,
        ordered=fitted.layout.ordered,
        effort=effort or fitted.settings["effort"],
        seed=fitted.settings["seed"],
        device=find_device("auto", method),
        options=method.options | fitted.settings["options"],
        baselines=[name for name, advisor in fitted.baselines.items() if advisor is not fitted.advisor],
    )
    return _fit(History(fitted.schema, fitted.layout.catalog, values, outcomes), plan)


def _baseline_names(parameters: Parameters) -> list[str]:
    """A method is not its own rival, and a tree cannot keep to time order."""
    names = [] if method_named(parameters.method).is_fixed else ["panel"]
    if name_of(parameters.method) != "tree" and not parameters.ordered:
        names.append("tree")
    return names


def _fit(history: History, plan: _Plan) -> Fitted:
    rng = np.random.default_rng(plan.seed)
    fingerprints = training_fingerprints(history.values, rng)
    problem, fold = _problem(history, plan, rng)
    task = problem.task
    simulator = Simulator.fit(problem) if history.is_table else None

    def fit_baselines() -> dict[str, Advisor]:
        return {name: _fit_baseline(name, problem, simulator) for name in plan.baselines}

    with _scikit_learn_silenced(), alongside(fit_baselines) as wait:
        advisor = _fit_advisor(plan.method, problem, simulator)
        if plan.ordered and not task.is_numeric and not task.is_several:
            advisor = replace(advisor, calibration=fit_step_calibration(plan.method, problem, fold))
        baselines = wait()
    if method_named(plan.method).is_fixed:
        baselines = {"panel": advisor} | baselines

    settings = {
        "method": name_of(plan.method),
        "effort": plan.effort,
        "seed": plan.seed,
        "options": plan.options,
        "rows": len(fold),
    }
    return Fitted(history.schema, task, plan.method, advisor, settings, baselines, simulator, fingerprints)


def _problem(history: History, plan: _Plan, rng: np.random.Generator) -> tuple[Problem, Ints]:
    """What the methods learn from, and the fold of each row. Fold 0 is for validation."""
    outcomes = history.outcomes
    task = outcomes.task
    values = history.values
    options = plan.options
    if history.is_table:
        task = task.with_keyed_sums(values, history.summable, outcomes.target, outcomes.weights)
        values = history.completed(rng)
    else:
        options = options | {"image": history.schema.to_record()}
    fold = task.folds(outcomes.target, _FOLDS, rng, outcomes.groups)
    problem = Problem(
        layout_of(history.schema, task, history.catalog, plan.horizon, plan.ordered),
        values,
        outcomes.target,
        train=np.flatnonzero(fold > 0),
        valid=np.flatnonzero(fold == 0),
        effort=plan.effort,
        seed=plan.seed,
        device=plan.device,
        options=options,
        weights=outcomes.weights,
        groups=outcomes.groups,
    )
    return problem, fold


@contextmanager
def _scikit_learn_silenced() -> Iterator[None]:
    """Its remarks on small classes concern our own splits, and come once for each of them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The (number of unique classes|least populated class)")
        yield


def _fit_advisor(method: Method, problem: Problem, simulator: Simulator | None) -> Advisor:
    model = fit_method(method, problem)
    rng = np.random.default_rng(problem.seed)
    count = len(problem.target)
    size = min(model.batch, _STATIC_ORDER_ROWS)
    if problem.weights is None:
        rows = rng.permutation(count)[:size]
    else:
        rows = rng.choice(count, size, p=problem.weights / problem.weights.sum())
    static_order = fit_static_order(model, problem.values[np.sort(rows)])
    return Advisor(model, static_order, simulator=simulator)


def _fit_baseline(name: str, problem: Problem, simulator: Simulator | None) -> Advisor:
    layout = replace(problem.layout, ordered=False)
    return _fit_advisor(name, replace(problem, layout=layout, options=method_named(name).options), simulator)
