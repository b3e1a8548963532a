"""`askwise.scorer`, against scikit-learn's own metrics on a replay."""

import pickle

import numpy as np
import pytest
import sklearn
from problems import CLINIC_PRICES, clinic
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import askwise

X, DISEASE, SEVERITY = clinic(200, seed=1)
WEIGHTS = np.random.default_rng(0).exponential(size=200)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_score_is_that_of_the_replay_and_more_is_better(fitted, weights):
    classes = fitted("tree").replay(X, budget=8)
    numbers = fitted("tree", True).replay(X, budget=8)["prediction"]
    expected = {
        "accuracy": metrics.accuracy_score(DISEASE, classes["prediction"], sample_weight=weights),
        "auroc": metrics.roc_auc_score(DISEASE, classes["p_yes"], sample_weight=weights),
        "cost": -np.average(classes["cost"], weights=weights),
    }
    for metric, value in expected.items():
        assert askwise.scorer(metric, budget=8)(fitted("tree"), X, DISEASE, weights) == pytest.approx(value)
    assert expected["accuracy"] < fitted("tree").score(X, DISEASE, weights) - 0.05
    rmse = metrics.root_mean_squared_error(SEVERITY, numbers, sample_weight=weights)
    score = pickle.loads(pickle.dumps(askwise.scorer("rmse", budget=8)))
    assert score(fitted("tree", True), X, SEVERITY, weights) == pytest.approx(-rmse)


@pytest.mark.parametrize("is_routed", [True, False])
def test_weights_reach_the_scorer_as_they_reach_scikit_learns_own(is_routed):
    with sklearn.config_context(enable_metadata_routing=is_routed):
        model = askwise.Classifier(method="mixture", effort=0.05, baseline=False)
        scoring = {"ours": askwise.scorer("accuracy", min_gain=0), "theirs": metrics.get_scorer("accuracy")}
        if is_routed:
            model.set_fit_request(sample_weight=False)
            scoring = {name: each.set_score_request(sample_weight=True) for name, each in scoring.items()}
        search = GridSearchCV(model, {}, cv=2, scoring=scoring, refit=False, error_score="raise")
        weighted = search.fit(X[["age", "pain"]], DISEASE, sample_weight=WEIGHTS**3).cv_results_
    assert weighted["mean_test_ours"] == pytest.approx(weighted["mean_test_theirs"])


def test_the_auroc_of_several_classes_is_the_mean_of_each_against_the_rest():
    grade = np.digitize(SEVERITY, [46, 54])
    model = askwise.Classifier(method="tree", baseline=False).fit(X, grade)
    proba = model.replay(X, budget=1).filter(like="p_")
    expected = metrics.roc_auc_score(grade, proba, multi_class="ovr")
    assert askwise.scorer("auroc", budget=1)(model, X, grade) == pytest.approx(expected)


def test_a_search_over_a_pipeline_picks_the_prices_that_let_the_policy_see_most():
    rename = FunctionTransformer(lambda frame: frame.rename(columns={"years": "age"}))
    pipeline = make_pipeline(rename, askwise.Classifier(method="tree", baseline=False))
    grid = {"classifier__catalog": [CLINIC_PRICES, CLINIC_PRICES.assign(cost=0.1)]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring=askwise.scorer("accuracy", budget=0.9), refit=False)
    assert search.fit(X.rename(columns={"age": "years"}), DISEASE).best_index_ == 1


def test_mistakes_are_named_and_as_early_as_can_be(fitted):
    with pytest.raises(askwise.AskwiseError, match="Did you mean 'auroc'"):
        askwise.scorer("auc_roc")
    with pytest.raises(askwise.AskwiseError, match="Did you mean 'budget'"):
        askwise.scorer("auroc", budgte=3)
    with pytest.raises(askwise.AskwiseError, match="no metric 'rmse' for these cases"):
        askwise.scorer("rmse")(fitted("tree"), X, DISEASE)
    with pytest.raises(askwise.AskwiseError, match="this is a DummyClassifier"):
        askwise.scorer("auroc")(DummyClassifier(), X, DISEASE)
