"""Weights and groups in `fit`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import TABLE_METHODS

import askwise
from askwise._utils.splits import resample
from askwise.models import method_named
from askwise.tasks import unnamed_task


def case_control(rows=600):
    """Half are ill, and weights restore a prevalence of 20%. A positive test has a likelihood ratio of 4."""
    ill = np.arange(rows) < rows // 2
    positive = np.arange(rows) % 5 < np.where(ill, 4, 1)
    X = pd.DataFrame({"test": positive, "noise": np.random.default_rng(0).random(rows) < 0.5})
    return X, ill, np.where(ill, 1.0, 4.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [name for name in TABLE_METHODS if method_named(name).takes_weights] + ["eddi"]
)
def test_weights_restore_the_prevalence(method):
    """eddi stands for the methods that are given resampled rows."""
    model = askwise.Classifier(method=method, effort=0.05, baseline=False).fit(*case_control())
    assert model.advise({}).proba[True] == pytest.approx(0.2, abs=0.05)
    assert model.advise({"test": True}).proba[True] == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_weights_reach_the_baselines():
    fitted = askwise.Classifier(method="dime", effort=0.01).fit(*case_control()).fitted_
    assert list(fitted.baselines) == ["panel", "tree"]
    for advisor in fitted.baselines.values():
        assert advisor.model.predict(np.array([[1.0, 0.0]]))[0, 1] == pytest.approx(0.5, abs=0.1)


def test_equal_weights_change_nothing_and_a_weight_of_zero_removes_the_row():
    X, ill, _ = case_control()
    kept = np.arange(len(X)) % 7 > 0
    model = askwise.Classifier(method="tree", baseline=False)
    assert model.fit(X, ill, 3.0 * kept).info() == model.fit(X[kept], ill[kept]).info()


def test_a_number_is_centred_on_its_weighted_mean():
    X, ill, weights = case_control()
    model = askwise.Regressor(method="tree", baseline=False).fit(X, 10.0 * ill, weights)
    assert (model.fitted_.task.mean, model.fitted_.task.scale) == pytest.approx((2, 4))
    assert model.advise({}).prediction == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_method_never_sees_a_group_on_both_sides(weighted):
    problems = []

    class Recording(method_named("tree")):
        takes_weights = False

        @classmethod
        def fit_with_early(cls, problem):
            problems.append(problem)
            return super().fit_with_early(problem)

    X, ill, weights = case_control()
    patient = np.arange(len(X)) % 70
    model = askwise.Classifier(method=Recording, baseline=False, codebook=[{"column": "patient"}])
    model.fit(X.assign(patient=patient), ill, weights if weighted else None, [f"p{n}" for n in patient])
    (problem,) = problems
    seen = problem.values[:, -1]
    assert problem.weights is None and not set(seen[problem.train]) & set(seen[problem.valid])
    assert pd.Series(problem.folds(4, np.random.default_rng(0))).groupby(seen).nunique().max() == 1


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([0, 3]), st.integers(2, 6), st.integers(1, 40), st.integers(0, 99))
def test_folds_keep_groups_whole_and_share_them_out(classes, count, group_count, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(group_count, size=60) * 7
    target = rng.integers(classes, size=60) if classes else rng.normal(size=60)
    fold = pd.Series(unnamed_task(classes).folds(target, count, rng, groups)).groupby(groups)
    assert fold.nunique().max() == 1
    assert np.ptp(np.bincount(fold.first(), minlength=count)) <= 1


def test_resampling_comes_within_one_of_each_weight():
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=50)
    times = np.bincount(resample(weights, 200, rng), minlength=50)
    assert np.abs(times - 200 * weights / weights.sum()).max() < 1


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"sample_weight": [1, -1, 1, 1]}, "weight of row 2 is '-1'"),
        ({"sample_weight": [1, 1, None, 1]}, "weight of row 3 is empty"),
        ({"sample_weight": ["1", "heavy", "1", "1"]}, "weight of row 2 is 'heavy'"),
        ({"sample_weight": [1, 2]}, "4 cases and 2 weights"),
        ({"sample_weight": [0, 0, 0, 0]}, "Every weight is zero"),
        ({"groups": ["a", "a", "b", None]}, "group of row 4 is empty"),
        ({"groups": list("aaaa")}, "same group"),
    ],
)
def test_bad_weights_and_groups_are_refused(design, message):
    with pytest.raises(askwise.AskwiseError, match=message):
        askwise.Classifier(method="tree").fit([[0], [1], [0], [1]], list("abab"), **design)
