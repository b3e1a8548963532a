"""The monitor, by simulation: seldom an alarm on unchanged cases, and the right one on each change."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pictures import spotted

import askwise
from askwise.server import create_app

POLICY = {"confidence": 0.9}
PRICES = pd.DataFrame({"item": ["site", "hormone", "scan", "biopsy"], "cost": [0, 1, 4, 9]})


def patients(rows, seed):
    """A skewed first test, and dearer ones that are bought only where it leaves doubt."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=rows)
    noise = rng.normal(size=(3, rows))
    cases = pd.DataFrame(
        {
            "site": rng.choice(["north", "south", "<b>east</b>"], rows, p=[0.5, 0.3, 0.2]),
            "hormone": np.exp(risk + 0.35 * noise[0]).round(3),
            "scan": (risk + 0.5 * noise[1]).round(2),
            "biopsy": (risk + 0.6 * noise[2]).round(2),
        }
    )
    return cases, pd.Series(np.where(risk > 0.3, "ill", "well"), name="state")


@functools.cache
def model():
    cases, y = patients(2000, 0)
    cases["biopsy"] = cases.biopsy.mask(np.arange(2000) % 20 == 0)
    return askwise.Classifier(PRICES, "tree", effort=0.1, baseline=False).fit(cases, y)


def log_of(cases, **policy):
    items = model().replay(cases, **POLICY | policy)["items"]
    return cases.where(items.str.get_dummies().reindex(columns=cases.columns, fill_value=0) > 0)


def alarms_on(cases, y=None, **policy):
    facts = model().monitor(log_of(cases, **policy), y, **POLICY | policy).to_dict()
    json.dumps(facts, allow_nan=False)
    failed = [check for check in facts["checks"] if check["alarm"] or check["follows_from"]]
    assert bool(facts["alarms"]) == bool(failed)
    return {(check["kind"], check["item"]) for check in failed}


@pytest.mark.slow
def test_unchanged_cases_seldom_raise_an_alarm():
    """At most 5% of 60 runs, on logs of three lengths. A very long log must not raise one either."""
    cases, y = patients(15_000, 1)
    log = log_of(cases)
    ends = np.cumsum([0, *[30, 150, 550] * 20])
    runs = [model().monitor(log[a:b], y[a:b], **POLICY).alarms for a, b in zip(ends, ends[1:], strict=False)]
    assert sum(map(bool, runs)) <= 3
    assert model().monitor(log, y, **POLICY).alarms == []


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_test_that_reads_60_percent_high_is_named(seed):
    cases, _ = patients(600, seed)
    report = model().monitor(log_of(cases.assign(hormone=cases.hormone * 1.6)), **POLICY)
    (alarm,), (change,) = report.alarms, report.to_dict()["changes"]
    assert alarm.startswith("'hormone' is higher than expected") and "from case 1 on" in alarm
    assert change["factor"] == pytest.approx(1.6, rel=0.2)  # Three standard errors of the two medians.


@pytest.mark.slow
def test_a_later_item_is_judged_by_what_was_known_when_it_was_bought():
    """Only doubtful cases are scanned, and mixed-up samples leave the column as a whole unchanged."""
    cases, _ = patients(3000, 1)
    log = log_of(cases)
    assert log.scan.std() < 0.8 * cases.scan.std() and alarms_on(cases) == set()
    assert ("answers", "scan") in alarms_on(cases.assign(scan=cases.scan + 0.6))
    assert ("answers", "scan") in alarms_on(cases.assign(scan=cases.scan.to_numpy()[::-1]))


@pytest.mark.slow
def test_other_changes_raise_their_own_alarms():
    cases, y = patients(800, 1)
    some = np.arange(800) % 4 == 0
    assert ("availability", "scan") in alarms_on(cases.assign(scan=cases.scan.mask(some)))
    assert alarms_on(cases.assign(biopsy=cases.biopsy.mask(np.arange(800) % 20 == 0))) == set()
    assert alarms_on(cases.assign(site=cases.site.mask(some, "south"))) >= {("answers", "site")}
    with pytest.warns(askwise.AskwiseWarning, match="west"):
        assert ("answers", "site") in alarms_on(cases.assign(site=cases.site.mask(some, "west")))
    assert alarms_on(cases, y.mask(some, "ill")) == {("error", "state")}
    in_another_unit = cases.hormone.mask(np.arange(800) % 12 == 0, cases.hormone * 1000)
    assert (
        "perhaps in another unit"
        in model().monitor(cases.assign(hormone=in_another_unit), **POLICY).alarms[0]
    )
    doubtful = cases[cases.hormone.between(0.9, 2)]
    assert alarms_on(doubtful) >= {("bill", None), ("path", "scan")}


def test_audits_and_rounds_raise_no_alarm_and_late_outcomes_are_welcome():
    cases, y = patients(600, 1)
    ids = [f"p{number}" for number in range(600)]
    policy = POLICY | {"audit": 0.4}
    log = log_of(cases, case_id=ids, **policy).assign(id=ids)
    facts = model().monitor(log, y.where(np.arange(600) < 200), case_id="id", **policy).to_dict()
    assert (facts["alarms"], facts["outcomes"]) == ([], 200)
    assert facts["audited"] == model().replay(cases, case_id=ids, **policy).audited.sum()
    assert alarms_on(cases, y, rounds=1) == set()


def test_a_guarantee_is_tested_where_there_are_outcomes():
    certified = model().calibrate(*patients(600, 2), max_error=0.12)
    cases, y = patients(600, 3)
    assert certified.monitor(cases, y).alarms == []
    assert (
        "contradict the guarantee"
        in certified.monitor(cases, y.mask(np.arange(600) % 3 == 0, "ill")).alarms[0]
    )
    assert certified.monitor(cases).to_dict()["guarantee_check"] is None


def test_a_number_is_wrong_where_it_leaves_its_interval():
    cases, _ = patients(1500, 0)
    y = cases.pop("biopsy") * 10
    regressor = askwise.Regressor(method="tree", effort=0.1, baseline=False).fit(cases[:1000], y[:1000])
    assert regressor.monitor(cases[1000:], y[1000:], budget=2).alarms == []
    (alarm,) = regressor.monitor(cases[1000:], y[1000:] + y.std(), budget=2).alarms
    assert "outside the 90% interval" in alarm


def test_a_change_of_unit_is_one_alarm_that_says_by_how_much_and_since_when():
    cases, y = patients(300, 1)
    days = pd.date_range("2025-03-01", periods=300).strftime("%d/%m/%Y")
    changed = cases.assign(hormone=cases.hormone.mask(np.arange(300) >= 200, cases.hormone * 1000))
    log = log_of(changed, confirmed=["hormone"]).assign(seen=days)
    for table, case in [(log, 201), (log[::-1], 100)]:
        report = model().monitor(table, y[table.index], **POLICY)
        (alarm,), (change,) = report.alarms, report.to_dict()["changes"]
        assert f"from case {case} (2025-09-17) on" in alarm and "Convert them" in alarm
        assert change["median"] == pytest.approx(changed.hormone[200:].median(), rel=0.05)
        assert change["median_in_training"] == pytest.approx(1, rel=0.15)
        assert change["factor"] == pytest.approx(change["median"] / change["median_in_training"])
        assert "from 2025-03-01 to 2025-12-25" in " ".join(str(report).split())
    page = report._repr_html_()
    assert "hormone, before and after" in page and page.count("data:image/svg") == 1


def test_a_recent_change_within_the_range_of_training_is_found_where_it_began():
    cases, _ = patients(900, 1)
    changed = cases.assign(hormone=cases.hormone.mask(np.arange(900) >= 750, cases.hormone / 5))
    report = model().monitor(log_of(changed), **POLICY)
    (change,) = report.to_dict()["changes"]
    assert len(report.alarms) == 1 and change["column"] == "hormone"
    assert abs(change["first"]["case"] - 751) < 15 and change["factor"] == pytest.approx(0.2, rel=0.3)


def test_a_few_recent_answers_in_a_tail_are_told_more_surely_than_by_their_rank():
    cases, _ = patients(300, 1)
    changed = cases.assign(scan=cases.scan.mask(np.arange(300) >= 200, -2.8 + cases.scan / 10))
    report = model().monitor(log_of(changed), **POLICY)
    surest = next(check for check in report.to_dict()["checks"] if check["item"] == "scan")
    assert "lowest 3%" in surest["measure"] and surest["observed"] > 0.9
    assert report.alarms[0].startswith("'scan' is lower")


def test_two_changed_columns_get_an_alarm_each_and_other_cases_only_one():
    cases, _ = patients(1500, 1)
    both = cases.assign(hormone=cases.hormone * 2, scan=cases.scan + 2)
    changes = model().monitor(log_of(both), **POLICY).to_dict()["changes"]
    assert [change["column"] for change in changes] == ["hormone", "scan"]
    (alarm,) = model().monitor(log_of(cases[cases.hormone > 0.8]), **POLICY).alarms
    assert alarm.startswith("'hormone'")


def test_a_few_impossible_values_need_no_test_even_if_the_policy_did_not_buy_them():
    cases, _ = patients(300, 1)
    log = log_of(cases, budget=1)
    report = model().monitor(log, budget=1)
    assert (
        report.alarms == [] and "'scan' and 'biopsy': the log holds none" in report.to_dict()["unchecked"][0]
    )
    four = log.assign(biopsy=(100 * (2 + cases.biopsy.abs())).where(np.arange(300) % 75 == 9))
    (alarm,) = model().monitor(four, budget=1).alarms
    assert alarm.startswith("'biopsy' is higher") and "from case 10 on" in alarm
    slips = log.assign(hormone=log.hormone.mask(np.arange(300) % 100 == 9, 5000.0))
    (alarm,) = model().monitor(slips, budget=1).alarms
    assert "in 3 answers, the first in case 10" in alarm
    assert (
        model().monitor(log.assign(hormone=log.hormone.mask(log.index == 9, 5000.0)), budget=1).alarms == []
    )


def test_values_outside_a_codebooks_range_are_impossible_and_refusals_are_not():
    cases, _ = patients(300, 1)
    codebook = [{"column": "scan", "range": "-50..50"}]
    ranged = askwise.Classifier(PRICES, "tree", effort=0.05, baseline=False, codebook=codebook)
    ranged.fit(*patients(300, 0))
    some = np.arange(300) % 10 == 4
    declined = cases.astype(object).mask(
        np.outer(some, cases.columns.isin(["site", "scan"])), "Prefer not to say"
    )
    assert ranged.monitor(declined, budget=1).alarms == []
    with pytest.warns(askwise.AskwiseWarning):
        (alarm,) = ranged.monitor(
            cases.assign(scan=cases.scan.mask(cases.index.isin([7, 70]), 500)), budget=1
        ).alarms
    assert "'scan' has values outside its possible range" in alarm and "the first in case 8" in alarm


def test_a_renamed_column_raises_one_alarm_unless_it_is_unavailable():
    cases, _ = patients(8, 1)
    (alarm,) = model().monitor(cases.rename(columns={"hormone": "TSH"}), **POLICY).alarms
    assert alarm.startswith("The log has no column 'hormone'") and "unavailable" in alarm
    assert model().monitor(cases.drop(columns="hormone"), unavailable=["hormone"], **POLICY).alarms == []


def test_dates_in_no_order_are_not_taken_for_those_of_the_log():
    cases, _ = patients(30, 1)
    born = pd.date_range("1950-01-01", periods=30)[np.random.default_rng(0).permutation(30)]
    assert model().monitor(cases.assign(born=born), **POLICY).to_dict()["dates"] is None
    named = model().monitor(cases.assign(born=born), date="born", **POLICY)
    assert named.to_dict()["dates"] == ["1950-01-01", "1950-01-30"]
    with pytest.raises(askwise.AskwiseError, match="holds no dates"):
        model().monitor(cases, date="site", **POLICY)


@pytest.mark.slow
def test_the_command_exits_with_a_status_for_a_scheduler(command, tmp_path):
    cases, y = patients(500, 1)
    model().save(tmp_path / "m.askwise")
    log_of(cases).assign(State=y).to_csv(tmp_path / "well.csv", index=False)
    log_of(cases.assign(site="<b>east</b>")).to_csv(tmp_path / "changed.csv", index=False)
    arguments = ("monitor", tmp_path / "m.askwise")
    code, text, _ = command(*arguments, tmp_path / "well.csv", "--confidence", 0.9)
    assert code == 0 and text.startswith("No alarm on 500 cases") and "Error" in text
    page = tmp_path / "page.html"
    code, text, _ = command(
        *arguments, tmp_path / "changed.csv", "--confidence", 0.9, "--json", "--report", page
    )
    assert code == 3 and "'<b>east</b>' more often" in json.loads(text)["alarms"][0]
    assert "&lt;b&gt;east" in page.read_text() and "<b>east" not in page.read_text()
    assert command(*arguments, tmp_path / "changed.csv", "--target", "absent")[0] == 2
    assert "The log changed.csv" in page.read_text() and "confidence=0.9" in page.read_text()
    assert "site, before and after" in page.read_text() and "What could not be checked" in page.read_text()


@pytest.mark.slow
def test_monitor_and_evaluate_read_a_store_with_its_own_policy_and_outcomes_by_id(command, tmp_path):
    cases, y = patients(40, 1)
    log = log_of(cases)
    model().save(tmp_path / "model")
    with TestClient(create_app(model(), token="key", store=tmp_path / "cases.sqlite", **POLICY)) as client:
        for number, row in log.iterrows():
            case = model().case(case_id=f"p{number}").answer(row.dropna().to_dict())
            reply = client.post("/v1/case", json=case.to_dict(), headers={"Authorization": "Bearer key"})
            assert reply.status_code == 200
    outcomes = pd.DataFrame({"id": [f"p{number}" for number in range(40)], "state": y})
    outcomes[:9:-1].to_csv(tmp_path / "outcomes.csv", index=False)
    arguments = (
        tmp_path / "model",
        tmp_path / "cases.sqlite",
        "--outcomes",
        tmp_path / "outcomes.csv",
        "--json",
    )

    facts = json.loads(command("monitor", *arguments)[1])
    assert (facts["alarms"], facts["rows"], facts["outcomes"], facts["options"]) == ([], 40, 30, POLICY)
    assert facts["log"] == "cases.sqlite" and facts["dates"]
    point = json.loads(command("evaluate", *arguments)[1])["operating_point"]
    table = model().replay(cases[10:], **POLICY)
    assert (point["cost"], point["accuracy"]) == pytest.approx(
        (table.cost.mean(), (table.prediction == y[10:]).mean())
    )


def test_odd_logs_and_models_get_a_report_or_a_clear_refusal():
    cases, y = patients(40, 1)
    assert "too little can be tested" in str(model().monitor(cases[:1], y[:1], **POLICY))
    assert "is missing more often" in model().monitor(cases.where(cases.isna()), **POLICY).alarms[0]
    for log, options, words in [
        (cases[:0], {}, "no cases|no rows"),
        (cases, {"y": y[:5]}, "40 cases and 5 targets"),
        (cases, {"case_id": [1, 2]}, "one id for each"),
    ]:
        with pytest.raises(askwise.AskwiseError, match=words):
            model().monitor(log, **options)
    of_images = askwise.Classifier(method="tree", patch=8).fit(*spotted(40))
    with pytest.raises(askwise.AskwiseError, match="for models of tables"):
        of_images.monitor(spotted(5)[0])


def test_a_model_of_the_first_release_says_what_it_cannot_check():
    released = askwise.load(Path(__file__).parents[1] / "saved/tree.askwise")
    log = pd.DataFrame(index=range(20), columns=[column["name"] for column in released.info()["columns"]])
    assert "how often training lacked" in " ".join(released.monitor(log, budget=5).to_dict()["unchecked"])
