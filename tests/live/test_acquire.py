"""`acquire` spends real money, so nothing that it paid for may be lost or paid for again."""

import asyncio
import errno
import json

import numpy as np
import pytest
from ward import Counting, fetcher, model_of, ward

import askwise

ROW = ward(1)[0].loc[0]
PLAIN = "item,cost\nmarker,1\nsugar,1\nscan,1\nsmoker,1"
BLOOD = """
    item,cost,requires,each_round
    draw,1,,yes
    marker,1,draw,
    sugar,1,draw,
    scan,1,draw,
    smoker,1,marker,
"""
KEYS = {"known", "bought", "unavailable", "free"}


def failing(error, after, calls):
    """A `fetch` that raises `error` once, after so many good replies."""
    failures = [error]

    def fetch(item):
        if len(calls) == after and failures:
            raise failures.pop()
        return fetcher(ROW, calls)(item)

    return fetch


def asynchronous(fetch, stalls=()):
    async def wait_and_fetch(item):
        await asyncio.sleep(3600 if item in stalls else 0)
        return fetch(item)

    return wait_and_fetch


class Outage(Exception):
    def __init__(self, vendor, *, status):
        super().__init__(f"{vendor} answered {status}")
        self.status = status


@pytest.mark.parametrize(
    "shared",
    [
        Outage("lab", status=503),
        OSError(errno.ECONNRESET, "reset", "socket"),
        json.JSONDecodeError("bad", "{", 1),
        ExceptionGroup("two", [KeyError("a"), ValueError("b")]),
        KeyboardInterrupt(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_cases_that_meet_the_same_exception_keep_their_own_progress(shared):
    raised = []
    for marker in (0, 1):
        with pytest.raises(type(shared)) as failure:
            model_of(PLAIN).acquire(failing(shared, 0, []), known={"marker": marker}, min_gain=0)
        raised.append(failure.value)
    assert [error.progress["known"] for error in raised] == [{"marker": 0}, {"marker": 1}]
    assert not hasattr(shared, "progress")
    for error in raised:
        assert (type(error), str(error), error.args) == (type(shared), str(shared), shared.args)
        assert set(error.progress) == KEYS and len(error.__notes__) == 1 and error.__cause__ is shared
        assert all(getattr(error, name) == value for name, value in vars(shared).items())


def test_an_extra_key_is_ignored_with_one_warning():
    calls = []

    def fetch(item):
        return fetcher(ROW, calls)(item) | {"request_id": len(calls)}

    with pytest.warns(askwise.AskwiseWarning, match="request_id") as warned:
        advice = model_of(PLAIN).acquire(fetch, min_gain=0)
    assert len(warned) == 1 and len(calls) == 4
    assert advice == model_of(PLAIN).acquire(fetcher(ROW), min_gain=0)


def test_columns_of_other_items_are_not_looked_at():
    whole_row = ROW[["marker", "sugar", "scan", "smoker"]].to_dict()
    assert model_of(PLAIN).acquire(lambda _: whole_row, budget=1) == model_of(PLAIN).advise(
        {"marker": ROW.marker}, budget=1
    )


@pytest.mark.parametrize("reply", [{"marker": "high-ish"}, {"sugar": 1}, {"marker": [1, 2]}])
def test_a_refused_reply_stays_paid_and_can_be_corrected(reply):
    model = model_of(PLAIN)
    with pytest.raises(askwise.AskwiseError) as failure:
        model.acquire(lambda _: reply)
    progress = failure.value.progress
    assert progress["bought"] == ["marker"] and not progress["known"] and failure.value.reply == reply
    calls = []
    assert model.acquire(fetcher(ROW, calls), min_gain=0, **progress).spent == 4 and "marker" not in calls
    progress["known"]["marker"] = ROW.marker
    assert model.acquire(fetcher(ROW), **progress) == model.acquire(fetcher(ROW))


@pytest.mark.parametrize("nothing", [askwise.NO_RESULT, {"marker": askwise.NO_RESULT}, "Prefer not to say"])
def test_a_provider_may_charge_and_find_nothing(nothing):
    model = model_of(PLAIN)
    advice = model.acquire(lambda _: nothing, budget=1)
    assert (advice.bought, advice.spent, advice.stop) == (["marker"], 1, "budget")
    assert advice.proba == model.advise({}).proba
    assert model.acquire(lambda _: None, budget=1).spent == 0


def test_an_async_fetch_is_refused_before_anything_is_bought(recwarn):
    fetch = asynchronous(fetcher(ROW))
    for given in (fetch, lambda item: fetch(item)):
        with pytest.raises(askwise.AskwiseError, match="acquire_async"):
            model_of(PLAIN).acquire(given)
    assert not recwarn


@pytest.mark.parametrize("policy", [{"confidence": 0.9}, {"rounds": 2, "budget": 6}, {"per_round": 3}])
def test_acquire_async_gives_what_acquire_gives(policy):
    model = model_of(BLOOD)
    for _, row in ward(4, seed=2)[0].mask(np.eye(4, 7) > 0).iterrows():
        advice = asyncio.run(model.acquire_async(asynchronous(fetcher(row)), **policy))
        assert advice == model.acquire(fetcher(row), **policy)


def test_a_round_is_fetched_at_once_but_an_item_waits_for_its_prerequisite():
    events = []

    async def fetch(item):
        events.append(f"start {item}")
        await asyncio.sleep(0)
        events.append(f"end {item}")
        return ROW[item]

    asyncio.run(model_of(BLOOD).acquire_async(fetch, rounds=1, min_gain=0))
    assert sorted(events[:3]) == ["start marker", "start scan", "start sugar"]
    assert events.index("start smoker") > events.index("end marker")


@pytest.mark.parametrize("after", range(4))
@pytest.mark.parametrize("policy", [{}, {"rounds": 1, "per_round": 3}, {"per_round": 2}, {"rounds": 2}])
def test_going_on_from_any_failure_ends_as_if_there_had_been_none(after, policy):
    model, policy = model_of(BLOOD), policy | {"min_gain": 0}
    calls = []
    fetch = failing(TimeoutError(), after, calls)
    try:
        advice = model.acquire(fetch, **policy)
    except TimeoutError as error:
        advice = model.acquire(fetch, **json.loads(json.dumps(error.progress)), **policy)
    assert advice == model.acquire(fetcher(ROW), **policy) and len(calls) == len(set(calls))


async def by_timeout(model, fetch):
    with pytest.raises(TimeoutError) as failure:
        await model.acquire_async(fetch, rounds=1, min_gain=0, timeout=0.2)
    return failure.value.progress


async def by_cancelling(model, fetch):
    task = asyncio.create_task(model.acquire_async(fetch, rounds=1, min_gain=0))
    for _ in range(10):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError) as failure:
        await task
    return failure.value.progress


async def by_wait_for(model, fetch):
    with pytest.raises(TimeoutError) as failure:
        await asyncio.wait_for(model.acquire_async(fetch, rounds=1, min_gain=0), 0.2)
    return failure.value.__cause__.progress


@pytest.mark.parametrize("interrupted", [by_timeout, by_cancelling, by_wait_for])
def test_a_deadline_or_a_cancellation_keeps_the_replies_that_came(interrupted):
    model = model_of(PLAIN)
    calls = []
    progress = asyncio.run(interrupted(model, asynchronous(fetcher(ROW, calls), stalls=["sugar"])))
    assert set(progress["known"]) == set(progress["bought"]) == {"marker", "scan", "smoker"}
    advice = model.acquire(fetcher(ROW, calls), rounds=1, min_gain=0, **progress)
    assert sorted(calls) == sorted(advice.bought) and advice.spent == 4


def test_one_failure_in_a_round_loses_no_other_reply():
    with pytest.raises(KeyError) as failure:
        asyncio.run(
            model_of(PLAIN).acquire_async(asynchronous(fetcher(ROW.drop("marker"))), rounds=1, min_gain=0)
        )
    assert set(failure.value.progress["known"]) == {"sugar", "scan", "smoker"}


@pytest.mark.parametrize("policy", [{}, {"order": "random"}, {"audit": 1}])
def test_a_column_that_training_never_saw_filled_is_not_offered(policy):
    cases, ill = ward(100)
    with pytest.warns(askwise.AskwiseWarning):
        model = askwise.Classifier(method=Counting, baseline=False)
        model.fit(cases[["marker", "sugar"]].assign(scan=np.nan), ill)
    assert sorted(model.acquire(fetcher(ROW), min_gain=0, **policy).bought) == ["marker", "sugar"]


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 0.1, 1e9 / 3])
@pytest.mark.parametrize("rounds", [None, 1])
def test_the_budget_is_exact_at_any_scale_of_prices(unit, rounds):
    prices = dict.fromkeys(["marker", "sugar", "scan", "smoker"], unit)
    for budget, count in [(3 * unit, 3), (2.9999 * unit, 2), (0, 0)]:
        advice = model_of(PLAIN).acquire(fetcher(ROW), catalog=prices, budget=budget, rounds=rounds)
        assert len(advice.bought) == count and advice.spent == pytest.approx(count * unit, rel=1e-6, abs=0)
