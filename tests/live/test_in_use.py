"""After launch: unusual values, promises that fit the case, ids and audits."""

import json

import numpy as np
import pandas as pd
import pytest
from problems import clinic
from ward import fetcher, model_of, ward

import askwise
from askwise.policy.state import is_audited

PLAIN = "item,cost\nmarker,1\nsugar,1\nscan,1\nsmoker,1\nnoise,1"
CASES = ward(40, seed=3)[0]
VOID = "no longer applies"


@pytest.fixture(scope="module")
def certified():
    return model_of(PLAIN).calibrate(*ward(500, seed=5), max_error=0.2)


def test_a_value_far_from_training_gets_a_sentence_and_an_answer(fitted):
    advice = fitted("tree").advise({"age": 60, "cholesterol": 5.2})
    assert len(advice.warnings) == 1 and "'cholesterol' is 5.2" in advice.warnings[0]
    assert advice.to_dict()["warnings"] == advice.warnings and advice.prediction in ("yes", "no")
    assert fitted("tree").advise({"age": 60, "cholesterol": 200}).warnings == []
    assert fitted("tree").acquire({"age": 600}.get).warnings


def test_a_far_value_holds_a_case_up_until_it_is_confirmed(fitted, command, tmp_path):
    model = fitted("tree").calibrate(*clinic(300, seed=6)[:2], coverage=0.8, budget=0)
    known = {"age": 600}
    for held in (model.advise(known), model.acquire(known.get), model.case().answer(known).advice):
        assert (held.stop, held.guarantee, held.prediction_set) == ("check", None, None) and held.proba
    confirmed = model.case().answer(known).confirm("age")
    for advice in (
        model.advise(known, confirmed=["age"]),
        model.acquire(known.get, confirmed="age"),
        confirmed.advice,
    ):
        assert (advice.stop, advice.warnings) == ("budget", []) and advice.prediction_set
        assert advice.guarantee == model.info()["guarantee"]["sentence"]
    assert confirmed.answer(known).advice.stop == "budget"
    assert confirmed.answer({"age": 700}).advice.stop == "check"

    fitted("tree").save(tmp_path / "model")
    arguments = ["next", tmp_path / "model", "--known", '{"age": 600}', "--budget=0", "--rule-in=0.99"]
    assert "zone" not in json.loads(command(*arguments)[1])
    assert "zone" in json.loads(command(*arguments, "--confirmed", "age")[1])


def test_a_case_that_leaves_the_calibrated_path_is_not_given_the_promise(certified):
    case, row = certified.case(), CASES.loc[0]
    while items := case.advice.items:
        case = case.answer(row[items])
    assert (
        case.advice.guarantee == certified.info()["guarantee"]["sentence"]
        and "noise" not in case.advice.bought
    )
    assert "has not come yet" in case.answer({case.advice.bought[0]: None}).advice.guarantee
    everything = case.answer(row[["marker", "sugar", "scan", "smoker", "noise"]])
    assert (
        everything.advice.stop and "not those that the calibrated policy buys" in everything.advice.guarantee
    )


def test_the_promise_is_stated_only_for_a_case_that_followed_the_policy(certified):
    sentence = certified.info()["guarantee"]["sentence"]
    assert certified.acquire(fetcher(CASES.loc[0])).guarantee == sentence
    departures = [
        certified.advise({}, unavailable=["marker"]),
        certified.acquire(lambda _: None),
        certified.acquire(lambda _: askwise.NO_RESULT),
        certified.advise({}, audit=1),
    ]
    for advice, cause in zip(departures, ["'marker'", "'marker'", "'marker'", "audited"], strict=True):
        assert VOID in advice.guarantee and cause in advice.guarantee


def test_a_value_in_another_unit_voids_the_promise(fitted):
    cases, disease, _ = clinic(300, seed=6)
    certified = fitted("tree").calibrate(cases, disease, max_error=0.3)
    assert VOID not in certified.advise({"cholesterol": 200}).guarantee
    assert VOID in certified.advise({"cholesterol": 5.2}).guarantee


@pytest.mark.parametrize("change", [{"rounds": 1}, {"per_round": 2}, {"min_items": 3}, {"rule_out": 0.1}])
def test_another_policy_voids_the_promise(certified, change):
    with pytest.warns(askwise.AskwiseWarning, match=VOID):
        assert next(iter(change)) in certified.advise({}, **change).guarantee


@pytest.mark.slow
def test_a_random_order_keeps_its_promise_only_with_an_id_for_each_case():
    certified = model_of(PLAIN).calibrate(*ward(500, seed=5), max_error=0.3, order="random")
    assert "case_id" in certified.advise({}).guarantee
    first = [certified.advise({}, case_id=f"patient {number}") for number in range(200)]
    assert all(VOID not in advice.guarantee for advice in first)
    shares = pd.Series([advice.item for advice in first]).value_counts(normalize=True)
    assert len(shares) == 5 and np.abs(shares - 0.2).max() < 3 * np.sqrt(0.2 * 0.8 / 200)


@pytest.mark.parametrize("policy", [{"order": "random", "budget": 2}, {"audit": 0.3, "confidence": 0.8}])
@pytest.mark.slow
def test_an_id_gives_the_same_case_live_in_replay_and_in_a_run(policy, fitted, command, tmp_path):
    model = fitted("panel")
    cases = clinic(20, seed=7)[0].assign(id=[f"{number:03}" for number in range(20)])
    replayed = model.replay(cases, case_id="id", **policy)
    assert replayed["items"].nunique() > 1
    backwards = model.replay(cases[::-1], case_id=cases["id"][::-1], **policy)
    pd.testing.assert_frame_equal(backwards[::-1], replayed)
    columns = {item["item"]: item["columns"] for item in model.info()["items"]}
    for number, row in cases[:8].iterrows():
        advice = model.acquire(lambda item, row=row: row[columns[item]], case_id=row["id"], **policy)
        assert "|".join(advice.bought) == replayed["items"][number]

    model.save(tmp_path / "model")
    cases.to_csv(tmp_path / "cases.csv", index=False)
    flags = [word for name, value in policy.items() for word in (f"--{name}", value)]
    command(
        "run", tmp_path / "model", tmp_path / "cases.csv", "-o", tmp_path / "o.csv", "--case-id=id", *flags
    )
    assert pd.read_csv(tmp_path / "o.csv")["items"].tolist() == replayed["items"].tolist()


def test_an_audit_buys_everything_past_the_rules_the_budget_and_the_rounds():
    policy = {"budget": 1, "confidence": 0.6, "min_gain": 0.01, "rounds": 1, "per_round": 2}
    audited = model_of(PLAIN).replay(CASES, audit=0.4, **policy)
    plain = model_of(PLAIN).replay(CASES, **policy)
    chosen = audited.pop("audited")
    assert 0 < chosen.sum() < len(CASES)
    assert (audited["cost"][chosen] == 5).all() and (audited["stop"][chosen] == "exhausted").all()
    pd.testing.assert_frame_equal(audited[~chosen], plain[~chosen])


def test_every_method_buys_every_column_in_an_audit(fitted, method):
    for items in fitted(method).replay(clinic(3)[0], audit=1, budget=0)["items"]:
        assert {"age", "smoker", "pain", "sugar", "lipid_panel", "biopsy"} <= set(items.split("|"))


def test_the_audit_takes_its_share_and_the_same_cases_everywhere():
    chosen = is_audited(range(20_000), 0.05)
    assert chosen.mean() == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / 20_000))
    assert is_audited(range(20_000), 0.1)[chosen].all()
    for spelling in (float, str, np.int32):
        assert (is_audited(map(spelling, range(500)), 0.05) == chosen[:500]).all()


def test_an_audit_is_off_unless_asked_for_and_needs_an_id():
    assert model_of(PLAIN).advise({}, case_id=7, budget=0).audited is None
    for case_id in (None, " "):
        with pytest.raises(askwise.AskwiseError, match="case_id"):
            model_of(PLAIN).advise({}, audit=0.05, case_id=case_id)
    with pytest.raises(askwise.AskwiseError, match="one id for each"):
        model_of(PLAIN).replay(CASES, case_id=[1, 2])
