"""The whole loop for one case: advise, fetch, and advise again."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from askwise._core.fitted import Fitted
from askwise._core.inquiry import Inquiry, as_mapping
from askwise._core.live import advise_together, forgone
from askwise._utils.arrays import Bools
from askwise.errors import AskwiseError, listing
from askwise.policy.advice import Advice
from askwise.policy.billing import closed_by, entries_named, names_in
from askwise.policy.options import Policy
from askwise.schema.cases import Cases


def acquire(
    fitted: Fitted,
    policy: Policy,
    fetch: Callable[[str], Any],
    known: Any,
    bought: Any,
    unavailable: Any,
    free: Any,
) -> Advice:
    """Advise and fetch in turn until the policy stops.

    Whatever is raised on the way gets `progress`, the arguments with which to go on from there.
    """
    catalog, known, free = policy.catalog, dict(as_mapping(known)), names_in(free, "free", policy.catalog)
    closed = entries_named(catalog, unavailable, "unavailable")
    case = fitted.schema.case(known, strict=False)
    while True:
        advice = advise_together(fitted, [Inquiry.of(fitted, policy, case, bought, closed, free)])[0]
        if advice.item is None:
            return advice
        bought = advice.bought
        try:
            answer = _answer(fitted, advice, fetch(advice.item))
            fresh = fitted.schema.case(answer, strict=False)
            wanted = _wanted(fitted, advice.item, fresh, answer)
        except BaseException as error:
            vars(error)["progress"] = {"known": known, "bought": bought, "unavailable": closed, "free": free}
            error.add_note(
                f"askwise was fetching {advice.item!r}, with {advice.spent:g} spent. Nothing is lost: "
                "go on with model.acquire(fetch, **error.progress) and the same policy options."
            )
            raise
        if wanted.any():
            new = wanted & ~case.answered
            case.values[new], case.answered[new] = fresh.values[new], True
            known |= _only(fitted, answer, new)
            bought = [*bought, advice.item]
        else:
            closed = [*closed, *forgone(fitted, advice.item)]


def _answer(fitted: Fitted, advice: Advice, fetched: Any) -> Mapping[Any, Any]:
    if fetched is None or isinstance(fetched, Mapping) or hasattr(fetched, "to_dict"):
        return as_mapping(fetched)
    return {advice.columns[0] if len(advice.columns) == 1 else advice.item: fetched}


def _wanted(fitted: Fitted, item: str, fresh: Cases, answer: Mapping[Any, Any]) -> Bools:
    """The answered columns that `item` reveals. Others were not paid for, and are not looked at."""
    catalog = fitted.layout.catalog
    columns = catalog.columns_of(closed_by(catalog, [item]))
    if fresh.answered.any() and not (fresh.answered & columns).any() and len(answer) == fresh.answered.sum():
        expected = listing(fitted.schema.names[column] for column in np.flatnonzero(columns))
        raise AskwiseError(
            f"fetch({item!r}) returned {listing(answer)}. It should return {expected}, or None."
        )
    return fresh.answered & columns


def _only(fitted: Fitted, answer: Mapping[Any, Any], columns: Bools) -> dict[Any, Any]:
    if len(answer) == 1:
        return dict(answer)
    return {name: value for name, value in answer.items() if columns[0, fitted.schema.number_of(name)]}
