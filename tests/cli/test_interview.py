"""`askwise ask` and `askwise next`, and questionnaires with several scores."""

import io
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest

import askwise

pytestmark = pytest.mark.slow
CODEBOOK = pd.DataFrame(
    [
        ("sleep", "I sleep well", "1=Never|2=Sometimes|3=Often|9=Prefer not to say", None, None),
        ("worry", "I worry", "1=Never|2=Sometimes|3=Often", None, None),
        ("weight", "Your weight", None, "20..900", "kg"),
    ],
    columns=["column", "question", "choices", "range", "unit"],
)


def survey(rows, seed=0):
    rng = np.random.default_rng(seed)
    answers = pd.DataFrame(rng.integers(1, 4, (rows, 2)), columns=["sleep", "worry"])
    answers["weight"] = rng.normal(75, 8, rows).round()
    rest = 10 * answers["sleep"] + rng.normal(size=rows)
    calm = -answers["worry"] + rng.normal(0, 0.3, rows)
    return answers, pd.DataFrame({"rest": rest, "calm": calm})


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    path = tmp_path_factory.mktemp("survey") / "scores.askwise"
    askwise.Regressor(method="panel", codebook=CODEBOOK, baseline=False).fit(*survey(300)).save(path)
    return path


@pytest.fixture
def ask(command, monkeypatch):
    def run(model, typed, *options):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in typed)))
        code, out, err = command("ask", model, *options)
        assert code == 0, err
        return out

    return run


def ending(out):
    return out[out.rindex("\nrest: ") :]


def test_ask_shows_the_codebook_and_every_score(scores, ask):
    out = ask(scores, ["Often", "1", "70"], "--min-gain=0")
    assert (
        "Next: I sleep well" in out and "sleep [1=Never / 2=Sometimes / 3=Often / Prefer not to say]: " in out
    )
    assert "weight (kg): " in out
    advice = askwise.load(scores).advise({"sleep": 3, "worry": 1, "weight": 70})
    assert f"\nrest: {advice.prediction['rest']:.2f} ±" in out and "\ncalm: " in out


def test_ask_refuses_an_impossible_value_and_warns_of_an_unusual_one(scores, ask):
    out = ask(
        scores, ["1000", "700", "<", "70"], "--known", '{"sleep": 1}', "--unavailable=worry", "--min-gain=0"
    )
    assert "900" in out and "Warning: 'weight' is 700" in out


def test_ask_holds_up_a_far_value_until_it_is_confirmed_or_corrected(scores, ask):
    options = ["--known", '{"sleep": 1, "worry": 1}', "--min-gain=0"]
    assert "Stopped (check)" in ask(scores, ["700"], *options)
    assert "Stopped (exhausted)" in ask(scores, ["700", "yes"], *options)
    corrected = ask(scores, ["700", "70000 g"], *options)
    assert "That is 70 kg." in corrected and ending(corrected) == ending(ask(scores, ["70"], *options))


def test_ask_bills_a_result_to_come_and_asks_for_it_again_at_the_end(scores, ask):
    waiting = ask(scores, ["...", "2", "..."], "--budget", 2, "--rounds", 1)
    assert "Spent 2 on: sleep, worry.\nStill to come: sleep." in waiting
    late = ask(scores, ["...", "2", "3"], "--budget", 2, "--rounds", 1)
    assert ending(late) == ending(ask(scores, ["3", "2"], "--budget", 2, "--rounds", 1))


def test_ask_goes_by_rounds_and_back_to_the_start_of_one(scores, ask):
    out = ask(scores, ["1", "<", "2", "3", "<", "3", "1", "70"], "--per-round=2", "--min-gain=0")
    assert out.count("Next, together: sleep, worry (cost 2)") == 3 and out.count("I worry") == 3
    assert "Spent 3 on: sleep, worry, weight." in out


def test_ask_takes_an_item_whose_prerequisite_is_free_and_skips_it_if_that_fails(fitted, ask, tmp_path):
    fitted("tree").save(tmp_path / "model")
    options = [f"--unavailable={item}" for item in ("age", "smoker", "pain", "blood_draw")] + ["--min-gain=0"]
    free = ["--known", '{"ultrasound": 0}', "--free=ultrasound"]
    assert "Spent 40 on: biopsy." in ask(tmp_path / "model", ["0"], *options, *free)
    assert "Spent 0 on: nothing." in ask(tmp_path / "model", ["", "0"], *options, "--rounds=1")


def test_ask_and_next_give_the_reasons(scores, ask, command):
    printed = json.loads(command("next", scores, "--known", '{"sleep": 3, "worry": 1}', "--explain")[1])
    assert [printed["reasons"][target][0]["item"] for target in ("rest", "calm")] == ["sleep", "worry"]
    effect = printed["reasons"]["rest"][0]["effect"]
    assert re.search(rf"sleep +\+{effect:.3g}\n", ask(scores, ["3", "1"], "--budget=2"))


def test_next_prints_a_round(scores, command):
    printed = json.loads(command("next", scores, "--rounds", 1, "--budget", 2)[1])
    assert (printed["items"], printed["next_round"]) == (["sleep", "worry"], 1)
    done = json.loads(command("next", scores, "--rounds", 1, "--round", 1, "--known", '{"sleep": 2}')[1])
    assert (done["items"], done["stop"], set(done["std"])) == ([], "rounds", {"rest", "calm"})


@pytest.mark.parametrize("declined", ["Prefer not to say", 9])
def test_a_refusal_is_billed_is_not_asked_again_and_is_no_evidence(scores, declined):
    model = askwise.load(scores)
    advice = model.advise({"sleep": declined}, budget=1)
    assert (advice.bought, advice.spent, advice.prediction) == (["sleep"], 1, model.advise({}).prediction)
    assert "sleep" not in [offer.item for offer in advice.ranking]
    replayed = model.replay(survey(1)[0].assign(sleep=declined), budget=1)
    assert (replayed["items"][0], replayed["cost"][0]) == ("sleep", 1)
    assert replayed["prediction_rest"][0] == pytest.approx(advice.prediction["rest"])


def test_max_std_waits_for_every_score(scores, command, tmp_path):
    model = askwise.load(scores)
    assert model.advise({"worry": 1}, max_std=2).item == "sleep"
    assert model.advise({"sleep": 1}, max_std=2).stop == "confident"

    cases = survey(10, seed=1)[0]
    replayed = model.replay(cases, max_std=2)
    assert list(replayed)[:4] == ["prediction_rest", "std_rest", "prediction_calm", "std_calm"]
    cases.to_csv(tmp_path / "cases.csv", index=False)
    command("run", scores, tmp_path / "cases.csv", "-o", tmp_path / "out.parquet", "--max-std", 2)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), replayed, check_dtype=False)


@pytest.mark.filterwarnings("ignore:A column gives the target")
def test_confidence_waits_for_every_class_target(ask, tmp_path):
    answers, _ = survey(300)
    flags = pd.DataFrame({"tired": answers["sleep"] == 1, "anxious": answers["worry"] == 3})
    model = askwise.Classifier(method="tree", baseline=False).fit(answers, flags)
    replayed = model.replay(answers[:20], confidence=0.9)
    assert (replayed["cost"] == 2).all() and {"p_tired_True", "p_anxious_False"} <= set(replayed)
    assert replayed["prediction_tired"].tolist() == flags["tired"][:20].tolist()
    with pytest.raises(askwise.AskwiseError, match="single target"):
        model.advise({}, rule_out=0.1)
    model.save(tmp_path / "model")
    assert "\ntired: True (" in ask(tmp_path / "model", ["1", "1"], "--confidence", 0.9)
