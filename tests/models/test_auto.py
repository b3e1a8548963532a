"""The default method, on problems whose best policy is known."""

import functools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from problems import clinic, switchboard
from truth import Joint

import askwise
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.models._nn.training import summed
from askwise.models.auto import fitting
from askwise.models.auto.learner import TORCH
from askwise.models.auto.network import Forward
from askwise.models.auto.recipe import Recipe
from askwise.models.base import Layout, Problem

pytestmark = pytest.mark.slow


def auto(X, y, prices=None, kind=askwise.Classifier, effort=0.4, **settings):
    catalog = prices and pd.DataFrame(prices, columns=["item", "cost", "requires"])
    return kind(catalog, effort=effort, baseline=False, **settings).fit(X, y)


def noisy(bit, rng, flips):
    return bit ^ (rng.random(len(bit)) < flips)


def parity(rows, seed):
    """y is a XOR b. Each decoy agrees with it a little more often than not."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, rows))
    decoys = {f"decoy{number}": noisy(a ^ b, rng, 0.36) for number in range(6)}
    return pd.DataFrame(decoys | {"a": a, "b": b}), a ^ b


@pytest.fixture(scope="module")
def xor():
    return auto(*parity(2000, 0))


def test_it_finds_an_xor_pair_among_weak_decoys(xor):
    X, y = parity(300, 1)
    replayed = xor.replay(X, budget=2)
    assert set(replayed["items"]) <= {"a|b", "b|a"}
    assert (replayed["prediction"] == y).all()
    first = xor.advise({}).ranking[0]
    assert first.gain < 0.02 and first.score == pytest.approx(np.log(2) / 2, rel=0.25)


def test_it_changes_plan_with_the_budget_left(xor):
    assert xor.advise({}, budget=1).item.startswith("decoy")
    assert xor.advise({"decoy0": 1}, budget=2).item.startswith("decoy")
    assert xor.advise({"decoy0": 1}, budget=3).item in ("a", "b")


def test_it_changes_plan_with_the_prices(xor):
    assert xor.advise({}, catalog={"b": 100}).item.startswith("decoy")
    assert xor.advise({}, catalog={"b": 100}, min_gain=0.1).stop == "no_gain"
    assert xor.advise({}, catalog={"b": 3}).item in ("a", "b")
    assert xor.advise({}, catalog={"b": 3}, budget=3).item.startswith("decoy")


def test_it_drops_a_plan_whose_other_half_cannot_be_had(xor):
    assert xor.advise({}, unavailable=["b"]).item.startswith("decoy")
    assert xor.advise({}, unavailable=["b"], min_gain=0.1).stop == "no_gain"


def test_it_pays_a_fee_that_only_three_items_together_justify():
    """Each item explains a third of the variance: 0.33 for 11 alone, and 1 for 13 together."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4)), columns=["p", "q", "r", "idle"])
    prices = [("draw", 10, ""), *((name, 1, "draw") for name in "pqr"), ("idle", 1, "")]
    model = auto(X, X.p + X.q + X.r, prices, askwise.Regressor)
    assert max(offer.gain / offer.cost for offer in model.advise({}).ranking) < 0.04
    replayed = model.replay(X[:50], min_gain=0.05)
    assert {frozenset(items.split("|")) for items in replayed["items"]} == {frozenset(["draw", *"pqr"])}
    assert model.advise({}, min_gain=0.1).stop == "no_gain"


def test_it_buys_a_useless_prerequisite_to_reach_a_decisive_item():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    X = pd.DataFrame({f"weak{number}": noisy(y, rng, 0.33) for number in range(3)})
    X = X.assign(referral=rng.integers(2, size=len(y)), scan=noisy(y, rng, 0.01))
    model = auto(X, y, [(name, 1, "referral" if name == "scan" else "") for name in X])
    assert set(model.replay(X[:50], min_gain=0.1)["items"]) == {"referral|scan"}
    assert model.advise({}, budget=1).item.startswith("weak")


def test_its_expected_loss_is_near_the_optimum():
    excess, of_greedy = [], []
    for seed in range(3):
        joint = Joint.random(seed)
        model = auto(*joint.sample(4000), effort=0.3)
        for budget in (1, 2, 3, 4):
            excess.append(joint.loss_of(model, budget=budget) - joint.least_loss(budget))
            of_greedy.append(joint.least_loss(budget, greedy=True) - joint.least_loss(budget))
    assert min(excess) > -1e-9
    assert np.mean(excess) < 0.012 and max(excess) < 0.035
    assert np.mean(excess) < np.mean(of_greedy) / 2


@functools.cache
def linear():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 4)), columns=list("abcd"))
    y = X @ [3, 2, 1, 0] + np.random.default_rng(1).normal(size=len(X))
    return auto(X[:3000], y[:3000], kind=askwise.Regressor, effort=0.45), X[3000:], y[3000:]


def test_gains_for_a_number_are_shares_of_its_variance():
    gains = {offer.item: offer.gain for offer in linear()[0].advise({}).ranking}
    shares = {"a": 9 / 15, "b": 4 / 15, "c": 1 / 15, "d": 0}
    assert gains == pytest.approx(shares, rel=0.15, abs=0.02)
    assert gains == pytest.approx(shares, abs=0.04)


@pytest.mark.parametrize(("budget", "variance"), [(0, 15), (1, 6), (2, 2), (4, 1)])
def test_std_is_that_of_what_is_not_known(budget, variance):
    model, X, y = linear()
    replayed = model.replay(X, budget=budget)
    assert replayed["std"].mean() == pytest.approx(variance**0.5, rel=0.1)
    assert (abs(replayed["prediction"] - y) < 1.645 * replayed["std"]).mean() == pytest.approx(0.9, abs=0.035)


def test_a_teacher_that_misses_the_signal_is_left_behind():
    """Trees find no split towards a product of three signs among continuous columns."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(3500, 6))).add_prefix("x")
    y = X.x0 * X.x1 * X.x2 > 0
    assert auto(X[:3000], y[:3000], effort=0.5).score(X[3000:], y[3000:]) > 0.88


@pytest.mark.parametrize("numeric", [False, True])
def test_the_numpy_path_equals_the_training_path(fitted, numeric):
    model = fitted("auto", numeric).fitted_
    network, values = model.advisor.model.blend.network, model.cases(clinic(50, 4, empty=0.5)[0]).values
    weights = {name: torch.tensor(array) for name, array in network.stored.items()}
    first = summed(weights["table"], network.knots.bags_of_places(network.knots.places(values)))
    trained = Forward(weights, first, network.layout, TORCH)
    used = network.forward(values)
    np.testing.assert_allclose(used.mean(), trained.mean(), atol=1e-4)
    np.testing.assert_allclose(used.plans(), trained.plans(), rtol=1e-3)
    np.testing.assert_allclose(network.forward(values, planning=True).plans(), used.plans(), atol=1e-12)
    np.testing.assert_allclose(network.forward(values[:1]).mean(), used.mean()[:1], atol=1e-12)


def test_it_buys_a_context_that_tells_nothing_alone():
    X, y = switchboard(1500)
    replayed = auto(X[:1000], y[:1000], effort=0.2).replay(X[1000:], budget=2)
    assert replayed["items"].str.startswith("switch|").all()
    # The right line alone is wrong in 0.04% of cases, and two lines at random in about 30%.
    assert (replayed["prediction"] == y[1000:]).mean() > 0.97


def test_it_follows_a_simple_rival_that_validation_finds_better(monkeypatch):
    """The network is kept from learning, and the mixture blurs the stripes that trees find."""
    recipe_of, fit_parts, fitted_folds = Recipe.of, fitting._fit_parts, []
    monkeypatch.setattr(Recipe, "of", lambda problem: replace(recipe_of(problem), steps=4, learning_rate=0.0))
    monkeypatch.setattr(
        fitting, "_fit_parts", lambda *given: fitted_folds.append(given[0]) or fit_parts(*given)
    )
    X = pd.DataFrame(
        np.random.default_rng(0).random((690, 4)), columns=["idle", "idler", "idlest", "stripes"]
    )
    y = (X["stripes"] * 6).astype(int) % 2
    model = auto(X[:390], y[:390], effort=0.5, horizon=2)
    replayed = model.replay(X[390:], budget=1)
    assert set(replayed["items"]) == {"stripes"} and (replayed["prediction"] == y[390:]).mean() > 0.93
    assert model.fitted_.advisor.model.blend.rival is not None
    # A sixth of so few rows is too little to choose by, so other rows are held out in turn.
    held_out = np.concatenate([fold.valid for fold in fitted_folds])
    assert len(held_out) == len(set(held_out)) >= 150

    loaded = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(loaded.replay(X[390:], budget=1), replayed)
    assert loaded.advise({}, unavailable=["stripes"], min_gain=0).item.startswith("idle")


def test_columns_that_name_a_class_share_what_they_teach():
    """With 15 rows to a class, it does about as well as the best rule: the majority of three voters."""
    rng = np.random.default_rng(0)
    truth = rng.integers(30, size=1450)
    votes = np.where(rng.random((3, 1450)) < 0.7, truth, rng.integers(30, size=(3, 1450)))
    names = np.array([f"class {number}" for number in range(30)])
    X, y = pd.DataFrame(names[votes.T], columns=list("abc")), names[truth]
    majority = np.where(votes[1] == votes[2], votes[1], votes[0])
    best = np.mean(majority[450:] == truth[450:])
    standard_error = (best * (1 - best) / 1000) ** 0.5
    assert auto(X[:450], y[:450], effort=0.2).score(X[450:], y[450:]) > best - 3 * standard_error


def test_the_planner_does_not_saturate_where_the_first_item_tells_nearly_all():
    rng = np.random.default_rng(0)
    truth = rng.integers(30, size=3000)
    votes = np.where(rng.random((3, 3000)) < 0.85, truth, rng.integers(30, size=(3, 3000)))
    names = np.array([f"class {number}" for number in range(30)])
    model = auto(pd.DataFrame(names[votes.T], columns=list("abc")), names[truth], effort=0.7)
    chances = np.r_[0.85, np.zeros(29)] + 0.15 / 30
    information = np.log(30) + chances @ np.log(chances)
    network = model.fitted_.advisor.model.blend.network
    assert network.forward(np.full((1, 3), np.nan)).plans()[0, 0] == pytest.approx([information] * 3, rel=0.1)


def test_the_mixture_has_no_say_in_the_gains_beyond_its_reach(fitted):
    model = fitted("auto").fitted_
    strategy = model.advisor.model
    blend = replace(strategy.blend, mixture=fitted("mixture").fitted_.advisor.model)
    values = model.cases(clinic(40, 4, empty=0.6)[0]).values
    known = ~np.isnan(values)
    bought = model.layout.catalog.touched(known)
    situation = Situation.of(model.layout.catalog, known, bought)
    alone, mixed, limited = (
        replace(strategy, blend=blend, mixture_gain_share=share, mixture_reach=reach)
        .assess(values, situation)
        .gain
        for share, reach in ((0.0, 100), (0.5, 100), (0.5, 2))
    )
    is_within = bought.sum(axis=1, keepdims=True) <= 2
    assert 0 < is_within.mean() < 1 and not np.allclose(alone, mixed)
    np.testing.assert_allclose(limited, np.where(is_within, mixed, alone))


@functools.cache
def uniform_layout(columns, classes):
    return Layout(np.zeros(columns, int), classes, Catalog.uniform(list(map(str, range(columns)))), 4)


def recipe_for(rows, columns, classes):
    layout = uniform_layout(columns, classes)
    values = np.broadcast_to(0.0, (rows, columns))
    return Recipe.of(Problem(layout, values, np.zeros(rows, int), np.arange(rows), np.arange(1)))


@pytest.mark.parametrize(("columns", "classes"), [(10, 2), (40, 0), (16, 26), (300, 10)])
def test_the_recipe_has_no_jump_as_rows_are_added(columns, classes):
    """With 1% more rows, a count may rise by a step of its own, and any other setting by a few per cent."""
    steps = {"knots": 1, "members": 1, "layers": 1, "width": 32, "planner_width": 32, "batch": 32}
    recipes = [vars(recipe_for(round(100 * 1.01**power), columns, classes)) for power in range(700)]
    for name in recipes[0].keys() - {"has_teacher"}:
        values = np.array([recipe[name] for recipe in recipes], float)
        assert abs(np.diff(values)).max() <= max(steps.get(name, 0), 0.04 * values.max()), name
