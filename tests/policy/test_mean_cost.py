"""The option `mean_cost`, and the policy that `fit` chooses."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import askwise
from askwise.policy.mistakes import errors_saved
from askwise.tasks import unnamed_task

PRICES = {f"t{number}": 1 + number / 4 for number in range(8)} | {"noise0": 2, "noise1": 2, "noise2": 2}


def measurements(rows, seed):
    """Eight noisy measurements of one quantity, and three columns of noise."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, len(PRICES))), columns=list(PRICES))
    X.iloc[:, :8] += truth[:, None]
    return X, truth + 0.3 * rng.normal(size=rows)


NEW, NUMBER = measurements(1000, 1)
TARGETS = {
    "classes": lambda number: number > 0,
    "rare": lambda number: number > 1.3,
    "number": lambda number: number,
    "several": lambda number: pd.DataFrame({"low": number > -0.5, "high": number > 0.5}),
}


@functools.cache
def model_of(target, method="mixture"):
    X, number = measurements(3000, 0)
    kind = askwise.Regressor if target == "number" else askwise.Classifier
    return kind(PRICES, method, effort=0.5, baseline=False).fit(X, TARGETS[target](number))


@pytest.mark.slow
@pytest.mark.parametrize(
    "target, method", [*((target, "mixture") for target in TARGETS), ("classes", "panel")]
)
def test_the_bill_on_new_cases_is_within_a_tenth_of_the_aim(target, method):
    for aim in (3.5, 6, 10):
        assert model_of(target, method).replay(NEW, mean_cost=aim)["cost"].mean() == pytest.approx(
            aim, rel=0.1
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"catalog": {"t0": 6, "t1": 0.3, "t7": 0.5}},
        {"catalog": {name: price / 2 for name, price in PRICES.items()}},
        {"rounds": 3},
        {"budget": 8, "min_items": 2},
        {"unavailable": ["t0", "t1"]},
    ],
    ids=lambda options: "+".join(options),
)
def test_the_aim_holds_under_other_prices_rounds_and_rules(options):
    assert model_of("classes").replay(NEW, mean_cost=5, **options)["cost"].mean() == pytest.approx(5, rel=0.1)


@pytest.mark.slow
def test_stopping_for_the_metric_beats_the_same_budget_for_every_case():
    adaptive, fixed = (model_of("classes").replay(NEW, **{name: 5.5}) for name in ("mean_cost", "budget"))
    right = [(table["prediction"] == (NUMBER > 0)).mean() for table in (adaptive, fixed)]
    assert right[0] > right[1] + 0.01
    assert [model_of(target).info()["metric"] for target in TARGETS] == [
        "accuracy",
        "auroc",
        "rmse",
        "accuracy",
    ]


@pytest.mark.slow
def test_the_default_policy_is_cheap_and_as_good_as_everything():
    model = model_of("classes")
    default, everything = model.replay(NEW), model.replay(NEW, min_gain=0)
    assert (everything["cost"] == sum(PRICES.values())).all()
    assert default["cost"].mean() < 0.5 * sum(PRICES.values())
    right = [(table["prediction"] == (NUMBER > 0)).mean() for table in (default, everything)]
    assert right[0] > right[1] - 0.02

    told = model.info()["default_policy"]
    pd.testing.assert_frame_equal(model.replay(NEW, **told["options"]), default)
    assert told["cost"] == pytest.approx(default["cost"].mean(), rel=0.1)
    assert told["quality"] == pytest.approx(right[0], abs=3 * np.sqrt(0.15 * 0.85 / told["rows"]))
    for number, row in NEW[:5].iterrows():
        assert "|".join(model.acquire(row.get).bought) == default.loc[number, "items"]


@pytest.mark.slow
def test_the_ends_of_the_range():
    model = model_of("classes")
    assert model.replay(NEW[:20], mean_cost=0)["cost"].max() == 0
    assert model.replay(NEW[:20], mean_cost=1e6)["cost"].min() == sum(PRICES.values())


@pytest.mark.slow
def test_an_aim_is_met_where_the_first_item_promises_less_than_the_next():
    """A threshold that lets a case buy the first item would let every case buy the second."""
    rng = np.random.default_rng(0)
    first = rng.integers(8, size=3000)
    second = rng.random(3000) < np.linspace(0.15, 0.5, 8)[first]
    X = pd.DataFrame({"first": first, "second": second})
    prices = [{"item": "first", "cost": 10}, {"item": "second", "cost": 4, "requires": "first"}]
    model = askwise.Classifier(prices, "mixture", effort=0.2, baseline=False).fit(X, 2 * first + second)
    for aim in (10, 12, 14):
        assert model.replay(X, mean_cost=aim)["cost"].mean() == pytest.approx(aim, rel=0.07)


def test_a_stored_model_keeps_buying_everything_and_takes_an_aim():
    model = askwise.load(Path(__file__).parents[1] / "saved" / "auto-format-2.askwise")
    assert model.info()["default_policy"]["options"] == {}
    drawn = model.fitted_.simulator.draw(model.fitted_.schema.case({}).values, 300, seed=1)[0]
    schema = model.fitted_.schema
    cases = pd.DataFrame(
        {name: [schema.spell(at, value) for value in drawn[:, at]] for at, name in enumerate(schema.names)}
    )
    everything = model.replay(cases)
    assert set(everything["stop"]) == {"exhausted"}
    aim = 0.6 * everything["cost"].mean()
    assert model.replay(cases, mean_cost=aim)["cost"].mean() == pytest.approx(aim, rel=0.1)


def test_a_metric_that_does_not_suit_the_target_is_refused():
    with pytest.raises(askwise.AskwiseError, match="Choose from 'rmse', 'mae'"):
        askwise.Regressor(method="tree", metric="auroc").fit(NEW, NUMBER)


def test_weak_gaussian_evidence_saves_the_errors_of_the_closed_form():
    distance = 0.3
    grid = np.linspace(-8, 8, 4001)
    after = special.expit(distance * grid)
    density = (stats.norm.pdf(grid, -distance / 2) + stats.norm.pdf(grid, distance / 2)) / 2
    entropy_left = np.trapezoid(density * (special.entr(after) + special.entr(1 - after)), grid) / np.log(2)
    saved = errors_saved(np.array([[0.5, 0.5]]), np.array([1 - entropy_left]), np.array([1, 4]))
    np.testing.assert_allclose(saved[0], stats.norm.cdf([distance / 2, distance]) - 0.5, rtol=0.01)


def test_the_auroc_of_a_task_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth, score, weights = rng.integers(2, size=200), rng.random(200).round(1), rng.random(200)
    task = unnamed_task(2)
    (found,) = task.quality("auroc", np.c_[1 - score, score], task.outputs(truth), weights[None])
    assert found == pytest.approx(roc_auc_score(truth, score, sample_weight=weights))
