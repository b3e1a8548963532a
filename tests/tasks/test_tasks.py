"""The task object, and several targets through the estimators."""

import json

import numpy as np
import pandas as pd
import pytest
from problems import TABLE_METHODS
from sklearn.base import clone

import askwise
from askwise.models import method_named
from askwise.tasks import infer_task, task_from_record

SEVERAL = [name for name in TABLE_METHODS if method_named(name).takes_several]


def two_scales(rows, seed=0):
    """`mood` follows column a, and `sleep` follows b on a hundred times the scale."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    noise = 0.3 * rng.normal(size=(rows, 2))
    scores = pd.DataFrame({"mood": X.a + noise[:, 0], "sleep": 100 * (X.b + noise[:, 1])})
    classes = pd.DataFrame({"mood": np.where(scores.mood > 0, "high", "low"), "sleep": scores.sleep > 0})
    return X, scores, classes


def test_losses_and_uncertainty_add_up_over_targets_by_their_weights():
    outcomes = pd.DataFrame({"first": list("abab"), "second": list("xyzx")})
    task = infer_task(outcomes, "y", False, {"second": 2})
    task = task_from_record(json.loads(json.dumps(task.to_record())))
    target = task.encode(outcomes[["second", "first"]])
    prior = task.prior(target)[None]
    assert prior.tolist() == [[0.5, 0.5, 0.5, 0.25, 0.25]]
    assert task.uncertainty(prior) == pytest.approx(np.log(2) * (1 + 2 * 1.5))
    assert task.loss(prior.repeat(4, axis=0), target).mean() == pytest.approx(np.log(2) * (1 + 2 * 1.5))
    assert task.decode(target).tolist() == outcomes.to_numpy().tolist()
    assert list(task.result_columns(prior))[:4] == [
        "prediction_first",
        "p_first_a",
        "p_first_b",
        "prediction_second",
    ]


def test_the_deviation_of_several_numbers_is_the_largest_in_their_own_units():
    task = infer_task(pd.DataFrame({"small": [-1, 1], "large": [-10, 10]}), "y", True)
    prediction = np.array([[0.5, 0.9, -0.5, 0.2]])
    assert task.std(prediction) == pytest.approx([2])
    assert task.result_fields(prediction) == {
        "prediction": {"small": 0.5, "large": -5},
        "std": {"small": 0.9, "large": 2},
    }


@pytest.mark.slow
@pytest.mark.parametrize("method", SEVERAL)
def test_several_numbers_are_predicted_saved_and_fitted_again(method, tmp_path):
    X, scores, _ = two_scales(2100)
    # The mixture holds out fewer than the sixth of the rows at an effort below 0.5.
    effort = 0.5 if method == "mixture" else 0.05
    model = askwise.Regressor(method=method, effort=effort, baseline=False, target_weights={"sleep": 3})
    model.fit(X, scores).save(tmp_path / "model")
    loaded = askwise.load(tmp_path / "model")
    cases, truth, _ = two_scales(2000, seed=1)
    mean, std = loaded.predict(cases, return_std=True)
    assert mean.shape == std.shape == (2000, 2) and loaded.score(cases, truth) > 0.75
    # `std` is set on 350 validation rows, and its coverage is measured on 2,000 others.
    standard_error = (0.9 * 0.1 * (1 / 350 + 1 / 2000)) ** 0.5
    coverage = (abs(mean - truth) < 1.645 * std).mean().to_numpy()
    assert coverage == pytest.approx(0.9, abs=3 * standard_error)
    np.testing.assert_array_equal(mean, model.predict(cases))
    assert [(target["name"], target["weight"]) for target in loaded.info()["targets"]] == [
        ("mood", 1),
        ("sleep", 3),
    ]
    assert clone(loaded).target_weights == {"mood": 1, "sleep": 3}


@pytest.mark.slow
@pytest.mark.parametrize("method", SEVERAL)
def test_several_class_targets_keep_their_own_classes(method):
    X, _, classes = two_scales(400)
    model = askwise.Classifier(method=method, effort=0.05, baseline=False).fit(X, classes)
    cases, _, truth = two_scales(300, seed=1)
    assert [found.tolist() for found in model.classes_] == [["high", "low"], [False, True]]
    assert [block.shape for block in model.predict_proba(cases)] == [(300, 2), (300, 2)]
    assert model.score(cases, truth) == pytest.approx((model.predict(cases) == truth).mean(axis=None))
    assert model.score(cases, truth) > 0.8


@pytest.mark.parametrize("numeric", [False, True])
def test_one_interview_serves_every_target_and_explains_each(numeric):
    X, scores, classes = two_scales(400)
    kind, outcomes, rule = (
        (askwise.Regressor, scores, {"max_std": 70})
        if numeric
        else (askwise.Classifier, classes, {"confidence": 0.8})
    )
    model = kind(method="tree", baseline=False).fit(X, outcomes)
    advice = model.acquire({"a": 2.0, "b": -2.0, "c": 0.0}.get, **rule)
    assert advice.stop == "confident" and set(advice.prediction) == {"mood", "sleep"}
    assert "b" in advice.bought and "c" not in advice.bought and (numeric or "a" in advice.bought)
    for answer in model.advise({}, explain=True).explanation:
        assert answer.prediction == pytest.approx(model.advise(answer.answer).prediction)


def test_a_row_that_lacks_one_target_is_left_out():
    X, scores, _ = two_scales(50)
    scores.loc[3, "sleep"] = np.nan
    with pytest.warns(askwise.AskwiseWarning, match="1 of 50 rows lack one of the targets"):
        assert askwise.Regressor(method="tree", baseline=False).fit(X, scores).info()["rows"] == 49


def test_mistakes_with_several_targets():
    X, scores, classes = two_scales(50)
    mixed = scores.assign(mood=classes.mood)
    for model, outcomes, message in [
        (askwise.Regressor(method="dime"), scores, "'dime' predicts a single target.*use 'auto'"),
        (askwise.Regressor(), mixed, r"mix of numbers \('sleep'\) and classes \('mood'\)"),
        (askwise.Classifier(), mixed, r"mix of numbers \('sleep'\) and classes \('mood'\)"),
        (askwise.Classifier(), mixed.round(), "mix of numbers.*dtype 'category'"),
        (askwise.Regressor(), scores.assign(sleep=classes.sleep), r"and classes \('sleep'\)"),
        (askwise.Regressor(), scores[["mood", "mood"]], "'mood' is given twice"),
        (askwise.Regressor(target_weights={"slep": 2}), scores, "Did you mean 'sleep'"),
        (askwise.Regressor(target_weights={"sleep": 0}), scores, "above 0"),
        (askwise.Regressor(target_weights=[1, 2]), scores, "target_weights must be a dict"),
    ]:
        with pytest.raises(askwise.AskwiseError, match=message):
            model.fit(X, outcomes)
