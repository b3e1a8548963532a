import numpy as np
import pandas as pd
import pytest
from problems import CLINIC_PRICES, clinic
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import askwise

QUICK = {"effort": 0.04, "baseline": False, "horizon": 3}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")
@parametrize_with_checks(
    [askwise.Classifier(**QUICK), askwise.Regressor(**QUICK)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Fitting splits and samples rows at random."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_in_a_pipeline_under_cross_validation():
    X, disease, _ = clinic(300)
    model = askwise.Classifier(CLINIC_PRICES, **QUICK)
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.assign(age=frame.age / 10)), model)
    assert cross_val_score(pipeline, X, disease, cv=2, scoring="roc_auc").min() > 0.9
    pd.testing.assert_frame_equal(clone(model).catalog, CLINIC_PRICES)


@pytest.mark.parametrize("name", ["by", "case_id", "groups", "sample_weight"])
@pytest.mark.parametrize("count", [2, 21])
def test_evaluate_wants_one_entry_for_each_case(fitted, name, count):
    X, disease, _ = clinic(20, seed=1)
    with pytest.raises(askwise.AskwiseError, match=f"There are 20 cases and {count} "):
        fitted("tree").evaluate(X, disease, **{name: list(range(count))})


@pytest.mark.slow
def test_columns_match_by_name(fitted):
    X = clinic(20, seed=1)[0]
    shuffled = X[X.columns[::-1]].assign(note="spare")
    np.testing.assert_array_equal(fitted("auto").predict_proba(shuffled), fitted("auto").predict_proba(X))


@pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")
@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("rows", [3, 31])
def test_odd_tables_fit(method, numeric, rows):
    """A constant column, an empty one, one of huge numbers, and a class with one row."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"same": 1, "none": np.nan, "huge": 1e30 * rng.normal(size=rows), "word": "a"})
    X.loc[::2, "word"] = "b"
    y = rng.normal(size=rows) if numeric else ["rare", *np.resize(["x", "y"], rows - 1)]
    kind = askwise.Regressor if numeric else askwise.Classifier
    replayed = kind(method=method, effort=0.01, baseline=False).fit(X, y).replay(X, budget=2)
    assert np.isfinite(replayed.select_dtypes("number")).all(axis=None)


def test_that_a_test_was_ordered_teaches_nothing(method):
    """The test is noise, but was ordered mostly for the sick."""
    rng = np.random.default_rng(0)
    sick = rng.random(1200) < 0.3
    ordered = rng.random(len(sick)) < np.where(sick, 0.9, 0.2)
    X = pd.DataFrame(
        {"test": np.where(ordered, rng.normal(size=len(sick)), np.nan), "age": rng.random(len(sick))}
    )
    model = askwise.Classifier(method=method, effort=0.1, baseline=False).fit(X, sick)
    after = model.predict_proba(pd.DataFrame({"test": rng.normal(size=200), "age": np.nan}))[:, 1]
    assert after.mean() == pytest.approx(0.3, abs=0.08)
