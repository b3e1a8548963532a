"""Run the step over recorded cases, revealing only what is bought."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.policy.options import Policy
from askwise.policy.step import GOING, Advisor, State, Step
from askwise.schema.cases import Cases

Watcher = Callable[[Step, Ints, Ints], None]
"""Is shown every step, with the row number of each of its cases and how many items each has bought."""


@dataclass(frozen=True)
class Outcome:
    """Where each case stopped."""

    prediction: Floats
    """In the model's own scale."""
    cost: Floats
    stop: Ints
    """Positions in `step.STOPS`."""
    path: Ints
    """(cases, most steps): the items in the order bought, then -1."""
    missed: Bools
    """(cases, items): wanted, but not recorded."""
    trace: Floats | None = None
    """(cases, most steps + 1, ...): the prediction after each number of items, then the last again."""

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        steps = max(part.path.shape[1] for part in parts)
        short = [((0, 0), (0, steps - part.path.shape[1])) for part in parts]
        pairs = list(zip(parts, short, strict=True))
        traces = [np.pad(part.trace, (*pad, (0, 0)), "edge") for part, pad in pairs if part.trace is not None]
        return cls(
            np.concatenate([part.prediction for part in parts]),
            np.concatenate([part.cost for part in parts]),
            np.concatenate([part.stop for part in parts]),
            np.concatenate([np.pad(part.path, pad, constant_values=-1) for part, pad in pairs]),
            np.concatenate([part.missed for part in parts]),
            np.concatenate(traces) if traces else None,
        )


def replay(
    advisor: Advisor,
    parts: Iterable[Cases],
    policy: Policy,
    first_row: int = 0,
    trace: bool = False,
    watch: Watcher | None = None,
) -> Outcome:
    """Row number `n`, counted over all `parts` from `first_row`, gets the policy's seed plus `n`."""
    size, outcomes = advisor.model.batch, []
    for cases in parts:
        for start in range(0, max(len(cases), 1), size):
            outcomes.append(
                _replay(advisor, cases[start : start + size], policy, first_row + start, trace, watch)
            )
        first_row += len(cases)
    return Outcome.joined(outcomes)


def _replay(
    advisor: Advisor, cases: Cases, policy: Policy, first_row: int, tracing: bool, watch: Watcher | None
) -> Outcome:
    catalog, count = policy.catalog, len(cases)
    recorded = catalog.touched(cases.answered)
    bought, missed = np.zeros((2, *recorded.shape), bool)
    seeds = np.uint64(policy.seed) + np.arange(first_row, first_row + count, dtype=np.uint64)
    values, (had, closed, given) = np.full_like(cases.values, np.nan), np.zeros((3, *recorded.shape), bool)
    state = State(values, np.zeros_like(cases.answered), had, closed, given, seeds)
    prediction = np.empty((count, advisor.model.layout.classes or 2))
    stop, taken = np.zeros((2, count), int)
    path = np.full(recorded.shape, -1, np.int32)
    visits: list[tuple[Ints, Ints, Floats]] = []
    rows = np.arange(count)
    while len(rows):
        step = Step(advisor, state, policy)
        if watch is not None:
            watch(step, first_row + rows, taken[rows])
        if tracing:
            visits.append((rows, taken[rows], step.prediction))
        item, done = step.item, step.stop != GOING
        if done.any():
            prediction[rows[done]], stop[rows[done]] = step.prediction_of(done), step.stop[done]
            rows, item, state = rows[~done], item[~done], state[~done]
        had = recorded[rows, item]
        missed[rows[~had], item[~had]] = bought[rows[had], item[had]] = True
        path[rows[had], taken[rows[had]]] = item[had]
        taken[rows[had]] += 1
        _reveal(state, cases, rows, item, had, advisor)
    steps = taken.max(initial=0)
    trace = np.repeat(prediction[:, None], steps + 1, axis=1) if tracing else None
    for visited, position, predicted in visits:
        trace[visited, position] = predicted  # type: ignore[index]
    return Outcome(prediction, catalog.bill(bought), stop, path[:, :steps].copy(), missed, trace)


def _reveal(state: State, cases: Cases, rows: Ints, item: Ints, had: Bools, advisor: Advisor) -> None:
    layout = advisor.model.layout
    tried = np.zeros_like(state.bought)
    tried[np.arange(len(rows)), item] = True
    state.bought[:] |= tried & had[:, None]
    # Waiting for a time step that does not come still lets the earlier ones go by.
    state.closed[:] |= tried | layout.catalog.passed(tried) if layout.ordered else tried
    case, column = np.nonzero(layout.catalog.columns_of(tried))
    state.values[case, column] = cases.values[rows[case], column]
    state.answered[case, column] = cases.answered[rows[case], column]
