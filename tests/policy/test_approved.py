"""A user's own model: askwise predicts its answers, and in the end gives them."""

import functools
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import askwise
from askwise import AskwiseError

QUICK = {"method": "mixture", "effort": 0.05, "baseline": False}


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": rng.integers(500, 5000, rows),
            "bureau": rng.normal(size=rows),
            "income": rng.lognormal(size=rows).round(2),
            "arrears": rng.choice(["yes", "no"], rows, p=[0.3, 0.7]),
            "owner": rng.random(rows) < 0.5,
            "job": rng.choice(["fixed", "Part time", "Unknown"], rows),
        }
    )
    risk = 2 * X["bureau"] + 1.5 * (X["arrears"] == "yes") - 0.3 * X["income"] + 0.5 * (X["job"] == "Unknown")
    return X, pd.Series(np.where(risk + rng.logistic(size=rows) > 0.5, "bad", "good"), name="status"), risk


X, STATUS, RISK = loans(500, 0)
NEW, NEW_STATUS, _ = loans(600, 1)


def pipeline(last):
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")), remainder=StandardScaler()
    )
    return make_pipeline(encoder, last)


APPROVED = pipeline(LogisticRegression()).fit(X, STATUS)


@functools.cache
def model():
    return askwise.Classifier(predictor=APPROVED, **QUICK).fit(X)


def test_with_everything_known_the_answer_is_exactly_the_approved_models():
    table = model().replay(NEW, min_gain=0)
    np.testing.assert_allclose(table[["p_bad", "p_good"]], APPROVED.predict_proba(NEW), atol=1e-12)
    np.testing.assert_allclose(model().predict_proba(NEW), APPROVED.predict_proba(NEW), atol=1e-12)
    assert (model().predict(NEW) == APPROVED.predict(NEW)).all()
    for row, decision in zip(NEW[:5].to_dict("records"), APPROVED.predict(NEW[:5]), strict=True):
        assert model().advise(row, error_costs={"bad": 50, "good": 0.01}).prediction == decision


def test_confidence_is_the_chance_of_the_same_decision():
    table = model().replay(NEW, confidence=0.97)
    assert (table["prediction"] == APPROVED.predict(NEW)).mean() >= 0.97
    assert table["cost"].mean() < 0.6 * X.shape[1]


def test_the_agreement_is_certified_without_outcomes():
    certified = model().calibrate(NEW, max_error=0.02)
    later = loans(2000, 2)[0]
    table = certified.replay(later)
    assert (table["prediction"] != APPROVED.predict(later)).mean() <= 0.02
    assert table["cost"].mean() < 0.7 * X.shape[1] and "approved model" in certified.advise({}).guarantee


def test_a_number_a_function_and_gaps():
    regression = pipeline(LinearRegression()).fit(X, RISK)
    score = askwise.Regressor(predictor=regression, **QUICK).fit(X.mask(X.index.to_series() < 20, axis=0))
    np.testing.assert_allclose(
        score.replay(NEW, min_gain=0)["prediction"], regression.predict(NEW), atol=1e-8
    )
    assert np.isfinite(score.predict(NEW.assign(bureau=np.nan))).all()

    def rule(table):
        return np.where(table["bureau"] > 0.3, "refuse", "accept")

    assert (askwise.Classifier(predictor=rule, **QUICK).fit(X).predict(NEW) == rule(NEW)).all()


def test_lightgbm_gets_its_categories_and_its_gaps():
    def typed(table):
        table = table.astype({"arrears": "category", "job": "category"})
        return table.assign(income=table["income"].mask(table.index % 7 == 0))

    trees = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(typed(X), STATUS)
    for predictor in (trees, trees.booster_):
        fitted = askwise.Classifier(predictor=predictor, **QUICK).fit(typed(X), STATUS)
        table = fitted.replay(typed(NEW), min_gain=0)
        np.testing.assert_allclose(table["p_good"], trees.predict_proba(typed(NEW))[:, 1], atol=1e-12)


def test_the_threshold_is_the_users():
    strict = APPROVED.predict_proba(NEW)[:, 1] >= 0.8
    own = FixedThresholdClassifier(APPROVED, threshold=0.8).fit(X, STATUS)
    for settings in ({"predictor": APPROVED, "threshold": 0.8}, {"predictor": own}):
        assert ((askwise.Classifier(**settings, **QUICK).fit(X).predict(NEW) == "good") == strict).all()


def test_a_file_holds_no_code_and_takes_only_the_same_predictor(tmp_path):
    path = tmp_path / "model"
    model().save(path)
    expected = model().replay(NEW[:50], confidence=0.99)
    for again in (askwise.load(path, predictor=APPROVED), pickle.loads(pickle.dumps(model()))):
        pd.testing.assert_frame_equal(again.replay(NEW[:50], confidence=0.99), expected)
    assert clone(model()).predictor is APPROVED
    with pytest.raises(AskwiseError, match="holds no code.*predictor="):
        askwise.load(path)
    for other in (pipeline(LogisticRegression(C=0.5)).fit(X, STATUS), LogisticRegression(), len):
        with pytest.raises(AskwiseError, match="is not the Pipeline"):
            askwise.load(path, predictor=other)


@pytest.mark.parametrize(
    "settings, message",
    [
        (
            {"predictor": APPROVED, "catalog": {"bureau": 1, "amount": 1}},
            "leaves out or changes cells of 'income'",
        ),
        ({"predictor": lambda table: table["bureau"]}, "no probabilities"),
        ({"predictor": lambda table: [0.5]}, "one answer for each row"),
        ({"predictor": 3}, "must be a function or a fitted model"),
        ({"predictor": "no_such_module:model"}, "Cannot import"),
        ({"predictor": APPROVED, "threshold": 2}, "threshold must be"),
        ({"threshold": 0.3}, "goes with predictor"),
    ],
)
@pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")
def test_mistakes_are_named(settings, message):
    with pytest.raises(AskwiseError, match=message):
        askwise.Classifier(**settings, **QUICK).fit(X)


def test_the_commands_take_a_predictor_by_name(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "approved_lender.py").write_text(
        "def decide(table):\n    return table['bureau'] + table['income'] > 1.5\n"
    )
    X.to_csv("past.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    named = ("--predictor", "approved_lender:decide")
    assert command("fit", "past.csv", *named, "--method", "mixture", "--effort", 0.05, "-o", "model")[0] == 0
    assert command("calibrate", "model", "new.csv", *named, "--max-error", 0.05, "-o", "model")[0] == 0
    assert "--predictor" in command("run", "model", "new.csv", "-o", "out.csv")[2]
    assert command("run", "model", "new.csv", *named, "-o", "out.csv")[0] == 0
    assert (pd.read_csv("out.csv")["prediction"] == (NEW["bureau"] + NEW["income"] > 1.5)).mean() >= 0.95


def test_a_gap_that_sways_the_approved_model_is_counted_in_the_doubt():
    """It refuses every loan whose income is not recorded, a third of them, and needs `bureau`."""

    def decide(table):
        return np.where(table["income"].isna(), 0.99, 1 / (1 + np.exp(-20 * table["bureau"])))

    table = X[["bureau", "income"]].assign(income=X["income"].mask(np.arange(len(X)) % 3 == 0))
    fitted = askwise.Classifier(predictor=decide, **QUICK).fit(table)
    assert fitted.advise({"bureau": -1.5}).proba[1] == pytest.approx(1 / 3, abs=0.12)
    np.testing.assert_allclose(fitted.replay(table, min_gain=0)["p_1"], decide(table), atol=1e-9)
