"""From a user's data and settings to a `Fitted`."""

import functools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from askwise._fit.approved import with_probes, with_simulated_rows
from askwise._fit.default_policy import choose_stopping
from askwise._fit.history import History
from askwise._fit.parameters import Parameters, find_device
from askwise._store.fitted import Fitted, layout_of
from askwise._store.overlap import RowSketch
from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.progress import track
from askwise._utils.splits import resample
from askwise._utils.threads import alongside
from askwise.errors import AskwiseError
from askwise.models import Method, fit_method, fit_method_with_early, method_named, name_of
from askwise.models.base import Model, Problem, named_classes
from askwise.models.mixture import Simulator
from askwise.policy.approved import Approved
from askwise.policy.orders import fit_static_order
from askwise.policy.step import Advisor
from askwise.policy.step_calibration import StepCalibration
from askwise.schema.images import ImageSchema
from askwise.tasks.labelled import LabelledCases

_FOLDS = 6
_STATIC_ORDER_ROWS = 512
_ENOUGH_FOR_STEPS = 1200
_MOST_FOR_STEPS = 5000
_MOST_FURTHER_MODELS = 3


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
    metric: str


def fit(history: History, parameters: Parameters, approved: Approved | None = None) -> Fitted:
    task = history.task
    default_metric = task.default_metric(history.outcomes.target, history.outcomes.weights)
    if approved is not None:
        default_metric = task.metrics[0]  # For classes, that is the agreement with the approved model.
    method = method_named(parameters.method)
    if history.task.is_several and not method.takes_several:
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
        metric=parameters.metric_among(task.metrics, default_metric),
    )
    return _fit(history, plan, approved)


def refit(fitted: Fitted, cases: LabelledCases, effort: float | None = None) -> Fitted:
    """A model with the settings, schema and catalog of `fitted`, from other cases that are encoded."""
    if cases.weights is not None:
        cases = replace(cases, weights=cases.relative_weights)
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
        metric=fitted.metric,
    )
    return _fit(
        History(fitted.schema, fitted.layout.catalog, cases.data.values, fitted.task, cases),
        plan,
        fitted.advisor.approved,
    )


def _baseline_names(parameters: Parameters) -> list[str]:
    """A method is not its own rival, and a tree cannot keep to time order."""
    names = [] if method_named(parameters.method).is_fixed else ["panel"]
    if name_of(parameters.method) != "tree" and not parameters.ordered:
        names.append("tree")
    return names


def _fit(history: History, plan: _Plan, approved: Approved | None) -> Fitted:
    rng = np.random.default_rng(plan.seed)
    shuffled = rng.permutation(history.values.shape[0])
    seen_rows = (RowSketch.of(history.values),)
    problem, fold = _problem(history, plan, rng)
    task = problem.task
    simulator = Simulator.fit(problem) if history.is_table else None

    learned = problem
    if approved is not None and simulator is not None:
        approved = with_probes(approved, simulator)
        learned = with_simulated_rows(problem, history.values, simulator, approved)

    def fit_rivals() -> dict[str, tuple[Model, Model]]:
        return {name: fit_method_with_early(name, _for_rival(name, learned)) for name in plan.baselines}

    with _scikit_learn_silenced(), alongside(fit_rivals) as wait:
        rivals = functools.cache(wait)
        model, early = fit_method_with_early(plan.method, replace(learned, rivals=rivals))
        advisor = replace(_advisor(model, problem, simulator), approved=approved)
        stopping = choose_stopping(advisor, early, problem, history.values, plan.metric, shuffled)
        if plan.ordered and task.labels:
            advisor = replace(advisor, calibration=_step_calibration(plan.method, problem, fold))
        baselines = {name: _advisor(final, problem, simulator) for name, (final, _) in rivals().items()}
    if method_named(plan.method).is_fixed:
        baselines = {"panel": advisor} | baselines

    settings = {
        "method": name_of(plan.method),
        "effort": plan.effort,
        "seed": plan.seed,
        "options": plan.options,
        "rows": len(fold),
    }
    return Fitted(
        history.schema,
        task,
        plan.method,
        advisor,
        settings,
        baselines,
        simulator,
        seen_rows,
        stopping=stopping,
    )


def _problem(history: History, plan: _Plan, rng: np.random.Generator) -> tuple[Problem, Ints]:
    """What the methods learn from, and the fold of each row. Fold 0 is for validation."""
    outcomes = history.outcomes
    task = history.task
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
    if history.is_table:
        problem = replace(problem, named_classes=named_classes(history.schema, task))
    return problem, fold


@contextmanager
def _scikit_learn_silenced() -> Iterator[None]:
    """Its remarks on small classes concern our own splits, and come once for each of them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The (number of unique classes|least populated class)")
        yield


def _advisor(model: Model, problem: Problem, simulator: Simulator | None) -> Advisor:
    rng = np.random.default_rng(problem.seed)
    count = len(problem.target)
    size = min(model.batch, _STATIC_ORDER_ROWS)
    if problem.weights is None:
        rows = rng.permutation(count)[:size]
    else:
        rows = rng.choice(count, size, p=problem.weights / problem.weights.sum())
    static_order = fit_static_order(model, problem.values[np.sort(rows)])
    return Advisor(model, static_order, simulator=simulator)


def _for_rival(name: str, problem: Problem) -> Problem:
    return replace(problem, layout=replace(problem.layout, ordered=False), options=method_named(name).options)


def _step_calibration(method: Method, problem: Problem, fold: Ints) -> StepCalibration:
    """For items in time order: the calibration of the confidence at each step, by cross-fitting.

    Further models, each fitted without one fold, predict that fold until there are rows enough.
    """
    count = min(_MOST_FURTHER_MODELS, fold.max() + 1, math.ceil(_ENOUGH_FOR_STEPS / len(problem.valid)))
    predictions = []
    targets = []
    for number in track(range(count), "Calibrating each step"):
        rng = np.random.default_rng(number)
        model = fit_method(method, _split_again(problem.subset(np.flatnonzero(fold != number)), rng))
        held_out = np.flatnonzero(fold == number)[:_MOST_FOR_STEPS]
        if problem.weights is not None:
            held_out = held_out[resample(problem.weights[held_out], len(held_out), rng)]
        predictions.append(_by_step(model, problem.values[held_out]))
        targets.append(problem.target[held_out])
    return StepCalibration.fit(np.concatenate(predictions, axis=1), np.concatenate(targets))


def _split_again(problem: Problem, rng: np.random.Generator) -> Problem:
    valid = problem.folds(_FOLDS, rng) == 0
    train = valid if valid.all() else ~valid
    return replace(problem, train=np.flatnonzero(train), valid=np.flatnonzero(valid))


def _by_step(model: Model, values: Floats) -> Floats:
    """(steps + 1, cases, classes): the prediction from each number of consecutive steps."""
    catalog = model.layout.catalog
    step_of_item = np.where(catalog.given_free, 0, np.cumsum(~catalog.given_free))
    steps = np.arange(step_of_item.max() + 1)
    predictions = []
    for known in catalog.columns_of(step_of_item <= steps[:, None]):
        seen = values.copy()
        seen[:, ~known] = np.nan
        starts = range(0, len(seen), model.batch)
        batches = [model.predict(seen[start : start + model.batch]) for start in starts]
        predictions.append(np.concatenate(batches))
    return np.stack(predictions)
