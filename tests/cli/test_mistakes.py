"""Each mistake gets one message that names the cause and the fix."""

import pandas as pd
import pytest
from problems import CLINIC_PRICES, clinic

import askwise

X, DISEASE, SEVERITY = clinic(40)


def prices(name, **changes):
    changed = CLINIC_PRICES.copy()
    changed.loc[changed["item"] == name, list(changes)] = list(changes.values())
    return changed


@pytest.mark.parametrize(
    ("known", "more", "message"),
    [
        ({"cholestrol": 200}, {}, "'cholestrol'.*Did you mean 'cholesterol'"),
        ({"pain": "burning"}, {}, "'burning'.*'dull'"),
        ({"age": "old"}, {}, "age.*number.*'old'|'old'.*number"),
        ({}, {"catalog": {"sugar": -1}}, "sugar.*0 or more"),
        ({}, {"unavailable": ["biopsi"]}, "Did you mean 'biopsy'"),
        ({}, {"buget": 3}, "Did you mean 'budget'"),
        ({}, {"budget": -1}, "budget must be a number of 0 or more"),
        ({}, {"confidence": 95}, "from 0 to 1, such as 0.9"),
        ({}, {"max_std": 1}, "Use confidence"),
        ({}, {"order": "thompson"}, "--ordered"),
        ([63], {}, "map columns to values"),
    ],
)
def test_in_a_live_case(fitted, method, known, more, message):
    with pytest.raises(askwise.AskwiseError, match=message):
        fitted(method).advise(known, **more)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"catalog": prices("sugar", cost=-3.0)}, DISEASE, "sugar.*0 or more"),
        ({"catalog": prices("ultrasound", requires="biopsy")}, DISEASE, "cycle.*biopsy.*Remove one"),
        ({"catalog": prices("smoker", item="smokr")}, DISEASE, "smokr.*Did you mean 'smoker'"),
        ({}, pd.Series(["no"] * len(X), name="disease"), "disease.*one class"),
        ({}, DISEASE[:-1], "40 cases and 39 targets"),
        ({"effort": 0}, DISEASE, "effort must be above 0"),
        ({"horizon": 0}, DISEASE, "horizon must be a whole number"),
        ({"options": {"depht": 1}}, DISEASE, "no option 'depht'"),
    ],
)
def test_in_fitting(method, settings, y, message):
    with pytest.raises(askwise.AskwiseError, match=message):
        askwise.Classifier(method=method, **settings).fit(X, y)


def test_an_unknown_method_suggests_one():
    with pytest.raises(askwise.AskwiseError, match="Did you mean 'dime'"):
        askwise.Classifier(method="dyme").fit(X, DISEASE)


def test_a_recorded_unseen_category_is_billed_and_is_no_evidence(fitted, method):
    model, case = fitted(method), X[["age", "pain"]][:1].reindex(columns=X.columns).assign(pain="burning")
    with pytest.warns(askwise.AskwiseWarning, match="burning") as warned:
        replayed = model.replay(case, order="static", min_gain=0)
    assert len(warned) == 1
    assert (replayed["items"][0], replayed["cost"][0]) == ("age|pain", 1)
    assert replayed["p_yes"][0] == pytest.approx(model.advise({"age": case.age[0]}).proba["yes"], abs=1e-6)
