"""Far values, and tables that lack a column or hold one in another unit."""

import warnings

import pandas as pd
import pytest
from problems import clinic

import askwise
from askwise import AskwiseError

X, DISEASE, SEVERITY = clinic(200, seed=3)
SLIPPED = X.assign(age=X["age"].mask(X.index == 4, 5500))
ZONES = {"rule_out": 0.2, "rule_in": 0.8}


def test_a_case_with_a_far_value_ends_with_check_and_has_no_zone(fitted):
    table = fitted("tree").replay(SLIPPED, **ZONES)
    assert table.index[table["stop"] == "check"].tolist() == [4]
    assert table["warnings"].tolist() == ["age" if row == 4 else "" for row in X.index]
    assert table["zone"].isna().tolist() == (X.index == 4).tolist()
    assert table.loc[4, "prediction"] in ("yes", "no")

    confirmed = fitted("tree").replay(SLIPPED, confirmed=["age"], **ZONES)
    assert confirmed.loc[4, "stop"] != "check" and confirmed.loc[4, "zone"] in ("low", "undecided", "high")
    assert confirmed["items"].equals(table["items"])


def test_a_far_value_that_is_not_bought_holds_nothing_up(fitted):
    table = fitted("tree").replay(X.assign(biopsy=X["biopsy"].mask(X.index == 4, 1e4)), budget=5)
    assert "check" not in set(table["stop"]) and not table["warnings"].any()


def test_a_case_that_is_held_up_has_no_interval(fitted):
    certified = fitted("tree", True).calibrate(X, SEVERITY, coverage=0.8)
    assert certified.replay(SLIPPED)["lower"].isna().tolist() == (X.index == 4).tolist()


@pytest.mark.parametrize("use", ["replay", "predict", "calibrate", "scorer"])
def test_a_column_in_another_unit_or_under_another_name_is_refused(fitted, use):
    model = fitted("tree")
    call = {
        "replay": model.replay,
        "predict": model.predict,
        "calibrate": lambda table: model.calibrate(table, DISEASE, max_error=0.3),
        "scorer": lambda table: askwise.scorer("accuracy")(model, table, DISEASE),
    }[use]
    with pytest.raises(AskwiseError, match="200 of the 200 values of 'age' are far"):
        call(X.assign(age=X["age"] * 365))
    with (
        pytest.raises(AskwiseError, match="Most answers in 'pain'"),
        warnings.catch_warnings(action="ignore"),
    ):
        call(X.assign(pain=X["pain"].map({"none": "A", "dull": "B", "sharp": "C"})))
    with pytest.raises(AskwiseError, match="no column 'age'.*unavailable"):
        call(X.rename(columns={"age": "years_lived"}))


def test_a_column_may_be_lacking_if_it_is_unavailable_or_never_asked_for(fitted):
    model = fitted("tree")
    without = X.drop(columns="biopsy")
    expected = model.replay(X.assign(biopsy=None), min_gain=0)
    found = model.replay(without, min_gain=0, unavailable=["Biopsy"])
    pd.testing.assert_frame_equal(found.drop(columns="stop"), expected.drop(columns="stop"))
    pd.testing.assert_frame_equal(model.replay(without, budget=30), model.replay(X, budget=30))
    certified = model.calibrate(without, DISEASE, max_error=0.45, unavailable=["biopsy"])
    assert not certified.replay(without)["items"].str.contains("biopsy").any()
    with pytest.raises(AskwiseError, match="Did you mean 'biopsy'"):
        model.replay(without, unavailable=["biopsi"])


def test_run_holds_up_and_refuses_as_replay_does(fitted, command, tmp_path):
    model, data, output = (tmp_path / name for name in ("model", "cases.csv", "out.csv"))
    fitted("tree").save(model)

    def run(table, *options):
        table.to_csv(data, index=False)
        return command("run", model, data, "-o", output, *options)

    code, _, error = run(X.assign(age=X["age"] * 365))
    assert code == 2 and "'age' are far" in error and not output.exists()
    code, _, error = run(X.drop(columns="age"))
    assert code == 2 and "--unavailable" in error and not output.exists()
    assert run(X.drop(columns="age"), "--unavailable", "age")[0] == 0
    assert "far value to check: 1." in run(SLIPPED, "--rule-out", 0.2)[1]
    assert pd.read_csv(output).loc[4, ["stop", "warnings"]].tolist() == ["check", "age"]
