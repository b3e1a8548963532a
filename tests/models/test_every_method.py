"""What must hold of every method."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from problems import CLINIC_PRICES, answers, clinic

import askwise
from askwise.catalog.items import Catalog
from askwise.models import fit_method_with_early
from askwise.models.base import Layout, Problem

X, DISEASE, SEVERITY = clinic(12, seed=1, empty=0.15)
FULL = clinic(4, seed=2)[0]
PRICE = dict(zip(CLINIC_PRICES["item"], CLINIC_PRICES["cost"], strict=True))
COLUMNS = {item: [item] for item in X.columns} | {"lipid_panel": ["cholesterol", "hdl"], "blood_draw": []}


def fetcher(row, calls=None):
    def fetch(item):
        if calls is not None:
            calls.append(item)
        return answers(row, COLUMNS[item]) or None

    return fetch


def assert_same(one, other):
    assert (one.item, one.stop, one.spent) == (other.item, other.stop, other.spent)
    assert sorted(one.bought) == sorted(other.bought)
    assert one.proba == pytest.approx(other.proba, abs=1e-6)
    assert one.ranking == other.ranking


def test_values_that_were_not_bought_change_nothing(fitted, method):
    model = fitted(method)
    before = model.replay(X, budget=9)
    changed = X.copy()
    for row, items in before["items"].items():
        seen = {column for item in items.split("|") if item for column in COLUMNS[item]}
        for column in set(X.columns) - seen:
            if not pd.isna(X.loc[row, column]):
                changed.loc[row, column] = FULL.loc[row % 4, column]
    assert not changed.equals(X)
    pd.testing.assert_frame_equal(model.replay(changed, budget=9), before)


@pytest.mark.parametrize("order", ["dynamic", "static", "random"])
def test_the_bill_is_the_sum_of_the_prices_and_keeps_to_the_budget(fitted, method, order):
    for budget in (0, 5.2, 12, 65):
        replayed = fitted(method).replay(X, budget=budget, order=order)
        for items, cost in zip(replayed["items"], replayed["cost"], strict=True):
            bought = [item for item in items.split("|") if item]
            assert len(set(bought)) == len(bought)
            assert cost == pytest.approx(sum(PRICE[item] for item in bought)) and cost <= budget
            assert "biopsy" not in bought or bought.index("ultrasound") < bought.index("biopsy")
            assert ("blood_draw" in bought) == bool({"cholesterol", "sugar", "lipid_panel"} & set(bought))


def test_a_shared_fee_is_paid_once(fitted, method):
    assert fitted(method).advise({"cholesterol": 230, "sugar": 99}).spent == 10.37


def test_a_cheaper_item_is_taken_when_the_best_does_not_fit(fitted, method):
    advice = fitted(method).advise({"age": 50}, budget=1.5, catalog={"pain": 2})
    assert advice.item in (("smoker", None) if method == "tree" else ("smoker",))
    assert fitted(method).advise({"age": 50}, budget=0.5).stop in ("budget", "no_gain")


def test_free_items_come_before_any_stopping_rule(fitted, method):
    assert fitted(method).advise({}, budget=0, min_gain=100).item == "age"


def test_advice_keeps_no_state(fitted, method, tmp_path):
    model, known = fitted(method), {"age": 61, "pain": "sharp", "sugar": 120.5}
    first = model.advise(known)
    model.advise({"age": 30, "biopsy": -2})
    model.save(tmp_path / "model.askwise")
    assert_same(model.advise(dict(reversed(known.items()))), first)
    assert_same(askwise.load(tmp_path / "model.askwise").advise(known), first)
    assert_same(pickle.loads(pickle.dumps(model)).advise(known), first)
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False))["item"] == first.item


@pytest.mark.parametrize(
    "policy", [{"budget": 30, "confidence": 0.9}, {"min_gain": 0.004}, {"order": "random"}]
)
def test_a_live_case_equals_its_row_in_replay(fitted, method, policy):
    model = fitted(method)
    replayed = model.replay(X[:6], seed=5, **policy)
    for number, row in X[:6].iterrows():
        advice, expected = model.acquire(fetcher(row), seed=5 + number, **policy), replayed.loc[number]
        assert ("|".join(advice.bought), advice.spent, advice.stop) == tuple(
            expected[["items", "cost", "stop"]]
        )
        assert advice.proba["yes"] == pytest.approx(expected["p_yes"], abs=1e-5)


def test_acquire_fetches_each_item_once_and_passes_over_what_cannot_be_had(fitted, method):
    calls, row = [], FULL.loc[0].copy()
    row[["pain", "ultrasound"]] = np.nan
    advice = fitted(method).acquire(fetcher(row, calls), order="static", min_gain=0)
    assert len(calls) == len(set(calls)) and "biopsy" not in calls
    assert set(advice.bought) == set(calls) - {"pain", "ultrasound"} | {"blood_draw"}
    assert advice.stop == "exhausted"


def test_acquire_goes_on_after_a_failed_fetch(fitted, method):
    model, calls = fitted(method), []

    def flaky(item):
        if len(calls) == 2:
            calls.append("failed")
            raise TimeoutError
        return fetcher(FULL.loc[1], calls)(item)

    with pytest.raises(TimeoutError) as failure:
        model.acquire(flaky, order="static", min_gain=0)
    assert [item for item in failure.value.progress["bought"] if item != "blood_draw"] == calls[:2]
    resumed = model.acquire(flaky, order="static", min_gain=0, **failure.value.progress)
    assert len(calls) == len(set(calls))
    assert_same(resumed, model.acquire(fetcher(FULL.loc[1]), order="static", min_gain=0))


def test_it_learns_classes_and_an_empty_case_gets_the_prior(fitted, method):
    """The prior is the share in the 400 training rows, to within two standard errors of such a share."""
    cases, disease, _ = clinic(300, seed=3)
    assert fitted(method).score(cases, disease) > 0.78
    share = (clinic(400, empty=0.05)[1] == "yes").mean()
    standard_error = np.sqrt(share * (1 - share) / 400)
    assert fitted(method).advise({}).proba["yes"] == pytest.approx(share, abs=2 * standard_error)


def test_it_learns_numbers_and_stops_on_their_deviation(fitted, method):
    model, (cases, _, severity) = fitted(method, numeric=True), clinic(200, seed=3)
    assert model.score(cases, severity) > 0.6
    replayed = model.replay(cases[:20], max_std=7.5)
    assert (replayed["stop"] == "confident").any()
    assert ((replayed["std"] <= 7.5) == (replayed["stop"] == "confident")).all()


def test_the_same_seed_gives_the_same_model(method):
    cases, disease, _ = clinic(60)
    one, other = (
        askwise.Classifier(method=method, horizon=2, effort=0.01, baseline=False).fit(cases, disease)
        for _ in "12"
    )
    np.testing.assert_array_equal(one.predict_proba(X), other.predict_proba(X))
    assert_same(one.advise({}), other.advise({}))


def test_threads_may_share_a_model(fitted, method):
    model, cases = fitted(method), [answers(row, ["age", "pain", "sugar"]) for _, row in X.iterrows()]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.advise, cases))
    for known, advice in zip(cases, together, strict=True):
        assert_same(advice, model.advise(known))


def test_threads_assess_side_by_side(fitted, monkeypatch):
    model, both = fitted("tree"), threading.Barrier(2, timeout=30)
    method = type(model.fitted_.advisor.model)
    assess = method.assess
    monkeypatch.setattr(method, "assess", lambda *given: [both.wait(), assess(*given)][1])
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(model.advise, [{}, {}])
    assert one == other and not both.broken


def test_each_explained_answer_leads_to_the_prediction_that_it_says(fitted, method):
    model, known = fitted(method), {"age": 58}
    assert model.advise(known).explanation is None
    explained = model.advise(known, explain=True).explanation
    assert sum(answer.chance for answer in explained) == pytest.approx(1)
    for answer in explained:
        assert model.advise(known | answer.answer).proba == pytest.approx(answer.proba, abs=1e-5)


@pytest.mark.filterwarnings("ignore:A column gives the target")
def test_a_category_is_learned_from_a_small_table(method):
    rng = np.random.default_rng(0)
    cases = pd.DataFrame({"noise": rng.normal(size=120), "kind": rng.choice(list("abcdef"), 120)})
    outcome = cases["kind"].isin(list("ade"))
    model = askwise.Classifier(method=method, effort=0.1, baseline=False).fit(cases, outcome)
    assert (model.replay(cases, budget=1)["prediction"] == outcome).mean() > 0.9


@pytest.mark.slow
def test_idle_items_bought_with_what_is_left_do_not_change_a_panels_answer():
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(rng.normal(size=(600, 4)), columns=["cheap", "dear", "idle", "idler"])
    outcome = cases["cheap"] + cases["dear"] > 0
    model = askwise.Classifier({"cheap": 1, "dear": 50, "idle": 1, "idler": 1}, "panel").fit(cases, outcome)
    known = {"cheap": 0.5}
    assert model.advise(known | {"idle": 1, "idler": -1}).proba == model.advise(known).proba


def districts(rows, effect):
    """The chance of being sick follows `crp`, and its logit is higher by `effect` in half the districts."""
    rng = np.random.default_rng(0)
    district, crp = rng.integers(30, size=rows), rng.normal(size=rows)
    sick = rng.logistic(size=rows) < crp - 1 + effect * (district % 2)
    return pd.DataFrame({"district": [f"D{number}" for number in district], "crp": crp}), sick


@pytest.mark.parametrize("name", ["auto", "mixture", "panel", "tree", "dime"])
def test_many_categories_that_tell_nothing_are_not_learned_by_heart(name):
    cases, sick = districts(300, effect=0)
    model = askwise.Classifier(method=name, effort=0.1, baseline=False).fit(cases, sick)
    assert model.advise({}, min_gain=0).item == "crp"
    risks = model.predict_proba(cases.assign(crp=np.nan))[:, 1]
    assert np.ptp(risks) < 1e-6
    assert risks[0] == pytest.approx(sick.mean(), abs=2 * sick.std() / 300**0.5)


def test_many_categories_that_do_tell_are_kept():
    cases, sick = districts(600, effect=4)
    model = askwise.Classifier(method="mixture", effort=0.1, baseline=False).fit(cases, sick)
    assert model.advise({}, min_gain=0).item == "district"


@pytest.mark.parametrize("name", ["auto", "mixture", "panel", "tree"])
def test_the_early_model_has_not_learned_from_the_validation_rows(name):
    """Only the validation rows have the second column at 1, and there it turns the outcome round."""
    rng = np.random.default_rng(0)
    values = np.c_[rng.integers(2, size=400), np.arange(400) >= 300].astype(float)
    target = (values[:, 0] != values[:, 1]).astype(int)
    layout = Layout(np.zeros(2, int), 2, Catalog.uniform(["a", "b"]), 2)
    problem = Problem(layout, values, target, np.arange(300), np.arange(300, 400), effort=0.05)
    _, early = fit_method_with_early(name, problem)
    assert (early.predict(values[300:]).argmax(axis=1) == target[300:]).mean() <= 0.6
