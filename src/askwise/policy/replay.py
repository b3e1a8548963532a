"""Run the step over recorded cases, revealing only what is bought."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.progress import track
from askwise._utils.threads import streamed
from askwise.policy.options import Policy
from askwise.policy.rounds import Round, next_round
from askwise.policy.state import State, hashes_of, is_audited
from askwise.policy.step import Advisor, Step
from askwise.policy.stops import GOING
from askwise.schema.cases import Cases

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    """Where each case stopped. Arrays are (cases,) unless they say otherwise."""

    prediction: Floats
    """(cases, width), in the model's own scale."""
    cost: Floats
    stop: Ints
    """Positions in `STOPS`."""
    path: Ints
    """(cases, most items): the items in the order bought, then -1."""
    turn: Ints
    """(cases, most items): items of the path that were ordered together have the same number here."""
    missed: Bools
    """(cases, items): wanted, but not recorded."""
    fees: Ints
    """(cases, fees): how often each fee was paid."""
    rounds: Ints
    """How many rounds were used. Without `rounds` or `per_round`, each item that needs one uses its own."""
    wait: Floats
    """The longest delay of each round, summed."""
    audited: Bools
    far: Bools
    """(cases, columns): the far values among those that were bought. Such a case ends with `check`."""
    incomplete: Bools
    """Whether the case asked for a cell that was not recorded. Live, it might have gone another way."""

    def __getitem__(self, rows: Ints | Bools) -> "Outcome":
        return Outcome(*(array[rows] for array in vars(self).values()))

    @property
    def bought(self) -> Bools:
        """(cases, items): the items of each path."""
        bought = np.zeros_like(self.missed)
        cases, places = np.nonzero(self.path >= 0)
        bought[cases, self.path[cases, places]] = True
        return bought

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        longest = max(part.path.shape[1] for part in parts)

        def padded(array: Ints) -> Ints:
            return np.pad(array, ((0, 0), (0, longest - array.shape[1])), constant_values=-1)

        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return np.concatenate(list(map(padded, arrays)) if name in ("path", "turn") else arrays)

        return cls(*(joined(field.name) for field in fields(cls)))


def replay(
    advisor: Advisor,
    parts: Iterable[Cases],
    policy: Policy,
    first_row: int = 0,
    *,
    known_start: Ints | None = None,
    **ids: Any,
) -> Outcome:
    """Follow the policy on each case of `parts`. `each_batch` describes `first_row` and `ids`.

    `known_start`, (cases, steps), holds the items that each case is known to ask for first, and then -1.
    """

    def run(batch: Replay) -> Outcome:
        if known_start is not None:
            batch.fast_forward(known_start[batch.rows - first_row])
        return batch.run()

    return Outcome.joined(each_batch(run, advisor, parts, policy, first_row, **ids))


def each_batch(
    work: Callable[["Replay"], T],
    advisor: Advisor,
    parts: Iterable[Cases],
    policy: Policy,
    first_row: int = 0,
    case_ids: Sequence[Any] | None = None,
    audited: Bools | None = None,
) -> list[T]:
    """`work` on each batch of cases, on all cores. Rows are numbered over all `parts`, from `first_row`.

    A case's seed, and whether it is audited, come from its entry in `case_ids`. Without ids, row number `n`
    gets the policy's seed plus `n`, and is audited as the id `n` would be. `audited`, if it is given,
    says which cases are.
    """
    size = advisor.model.batch

    def batches() -> Iterator[Replay]:
        done = 0
        for cases in parts:
            for start in range(0, max(len(cases), 1), size):
                batch = cases[start : start + size]
                here = slice(done, done + len(batch))
                rows = first_row + np.arange(here.start, here.stop)
                ids = rows if case_ids is None else case_ids[here]
                seeds = rows.astype(np.uint64) if case_ids is None else hashes_of(ids)
                in_audit = is_audited(ids, policy.audit or 0) if audited is None else audited[here]
                yield Replay(advisor, batch, policy, rows, seeds + np.uint64(policy.seed), in_audit)
                done = here.stop

    total = sum(math.ceil(len(cases) / size) for cases in parts) if isinstance(parts, list) else None
    return list(track(streamed(work, batches()), "Replaying", total))


class Replay:
    """One batch. `state` holds only the cases that are still going, and `going` has their positions."""

    def __init__(
        self, advisor: Advisor, cases: Cases, policy: Policy, rows: Ints, seeds: Ints, audited: Bools
    ) -> None:
        self.rows = rows
        self.advisor = advisor
        self.cases = cases
        self.policy = policy
        self.catalog = policy.catalog
        self.recorded = self.catalog.touched(cases.answered)
        """(cases, items): the items that have a cell that is not empty."""
        self.going = np.arange(len(cases))
        self.taken = np.zeros(len(cases), int)
        """How many items each case has bought."""
        self.state = State(
            values=np.full_like(cases.values, np.nan),
            answered=np.zeros_like(cases.answered),
            bought=np.zeros_like(self.recorded),
            closed=np.zeros_like(self.recorded),
            given=np.zeros_like(self.recorded),
            payments=np.zeros((len(cases), len(self.catalog.fees)), int),
            rounds=np.zeros(len(cases), int),
            audited=audited,
            seeds=seeds,
        )
        if cases.stakes is not None:
            self.state.stakes = cases.stakes
        self.outcome = Outcome(
            prediction=np.empty((len(cases), advisor.model.layout.task.width)),
            cost=np.zeros(len(cases)),
            stop=np.zeros(len(cases), int),
            path=np.full(self.recorded.shape, -1, np.int32),
            turn=np.full(self.recorded.shape, -1, np.int32),
            missed=np.zeros_like(self.recorded),
            fees=np.zeros_like(self.state.payments),
            rounds=np.zeros(len(cases), int),
            wait=np.zeros(len(cases)),
            audited=audited,
            far=np.zeros_like(cases.answered),
            incomplete=np.zeros(len(cases), bool),
        )

    def fast_forward(self, items: Ints) -> None:
        """Ask for `items`, (cases, steps), one at a time and without the model. -1 stands for none."""
        for item in items.T[(items >= 0).any(axis=0), :, None]:
            prices = np.take_along_axis(self.catalog.prices(self.state.bought), item, axis=1)
            self._buy(Round.of(item, prices, self.catalog))

    def run(self, watch: Callable[[Step], None] | None = None) -> Outcome:
        """`watch` is shown every step."""
        while len(self.going):
            step = Step(self.advisor, self.state, self.policy)
            if watch is not None:
                watch(step)
            chosen = next_round(step)
            stopped = step.stop != GOING
            if stopped.any():
                self._finish(step, stopped)
                chosen = chosen[~stopped]
            self._buy(chosen)
        longest = self.taken.max(initial=0)
        outcome = self.outcome
        return replace(outcome, path=outcome.path[:, :longest].copy(), turn=outcome.turn[:, :longest].copy())

    def _finish(self, step: Step, stopped: Bools) -> None:
        """Record the outcome of the going cases that have `stopped`, and let them go."""
        cases = self.going[stopped]
        outcome = self.outcome
        outcome.prediction[cases] = step.prediction_of(stopped)
        outcome.cost[cases] = step.situation.spent[stopped]
        outcome.stop[cases] = step.stop[stopped]
        outcome.far[cases] = step.far[stopped]
        outcome.fees[cases] = self.state.payments[stopped]
        outcome.rounds[cases] = self.state.rounds[stopped]
        self.going = self.going[~stopped]
        self.state = self.state[~stopped]

    def _buy(self, chosen: Round) -> None:
        """Order each going case's round. A round in which nothing could be had is not counted."""
        state = self.state
        catalog = self.catalog
        before = state.bought.copy()
        turn = self.taken[self.going]
        for item in chosen.items.T:
            self._try(item, turn)
        arrived = (chosen.items >= 0) & np.take_along_axis(state.bought, chosen.items, axis=1)
        state.rounds[:] += (arrived & chosen.use_round).any(axis=1)
        if catalog.fees:
            state.payments[:] += catalog.fees_due(before, state.bought & ~before)
        if catalog.has_delays:
            delays = np.nan_to_num(catalog.delays)[chosen.items]
            self.outcome.wait[self.going] += (arrived * delays).max(axis=1)

    def _try(self, item: Ints, turn: Ints) -> None:
        """Reveal one item for each going case, or none where it is -1. One that is not recorded is closed."""
        state = self.state
        catalog = self.catalog
        positions = np.flatnonzero(item >= 0)
        if catalog.has_prerequisites:
            # A prerequisite from the same round may have failed.
            is_ready = ~catalog.waiting_on(~state.bought)[positions, item[positions]]
            positions = positions[is_ready]
        item = item[positions]
        cases = self.going[positions]
        is_recorded = self.recorded[cases, item]
        self.outcome.missed[cases, item] = ~is_recorded
        state.bought[positions, item] = is_recorded
        state.closed[positions, item] = ~is_recorded
        if self.advisor.model.layout.ordered:
            # Waiting for a time step that does not come still lets the earlier ones go by.
            state.closed[:] |= catalog.passed(state.closed)

        buyers = cases[is_recorded]
        self.outcome.path[buyers, self.taken[buyers]] = item[is_recorded]
        self.outcome.turn[buyers, self.taken[buyers]] = turn[positions[is_recorded]]
        self.taken[buyers] += 1

        which, columns = catalog.cells(item)
        state.values[positions[which], columns] = self.cases.values[cases[which], columns]
        state.answered[positions[which], columns] = self.cases.answered[cases[which], columns]
        is_gap = ~state.answered[positions[which], columns] & ~np.isin(columns, catalog.empty_columns)
        self.outcome.incomplete[cases[which[is_gap]]] = True
