"""The interview page, end to end in headless Chromium, mounted under prefixes in one app."""

import copy
import json
import re

import numpy as np
import pandas as pd
import pytest
from browsing import MARKUP, chromium, new_tab, watched
from fastapi import FastAPI
from pictures import spotted
from playwright.sync_api import expect
from problems import clinic
from serving import questionnaire, served, time_steps, ward_model

import askwise
from askwise.server import create_app

pytestmark = pytest.mark.slow


def odd_model():
    """Every kind of control, with markup and the names of JavaScript's own properties."""
    rng, rows = np.random.default_rng(0), 120
    X = pd.DataFrame(
        {
            MARKUP: rng.choice([f"{MARKUP} a", "</script> b"], rows),
            "__proto__": rng.integers(1, 6, rows),
            "constructor": rng.choice([f"{MARKUP} town {letter}" for letter in "abcdefghijkl"], rows),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "signs": rng.choice(["cough", "rash", "cough;rash", "fever;rash", "cough;fever", "fever"], rows),
        }
    )
    prices = [{"item": name, "cost": 0, "question": f"{MARKUP} {number}?"} for number, name in enumerate(X)]
    y = pd.Series(np.where(X["__proto__"] + rng.normal(size=rows) > 2, MARKUP, "low"), name=f"{MARKUP} y")
    return askwise.Classifier(prices, "tree", baseline=False).fit(X, y)


@pytest.fixture(scope="module")
def models(fitted):
    X, disease, _ = clinic(300, seed=7)
    return {
        "clinic": fitted("dime"),
        "calibrated": copy.copy(fitted("dime")).calibrate(X, disease, coverage=0.9, budget=15),
        "number": fitted("dime", True),
        "odd": odd_model(),
        "ward": ward_model(),
        "survey": questionnaire(),
        "steps": time_steps(8),
        "images": askwise.Classifier(method="tree", patch=8, baseline=False).fit(*spotted(30)),
    }


@pytest.fixture(scope="module")
def address(models):
    app = FastAPI()
    for name, model in models.items():
        app.mount(f"/{name}", create_app(model, token="", budget=15))
    zones = {"rule_out": 0.0001, "rule_in": 0.9999}
    app.mount("/rounds", create_app(models["ward"], token="", rounds=2, per_round=2, **zones))
    app.mount("/audit", create_app(models["clinic"], token="", budget=0, audit=1))
    app.mount("/", create_app(models["clinic"], token="sesame"))
    with served(app) as address:
        yield address


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield new_tab(browser)


@pytest.fixture
def ui(tab, address):
    with watched(tab, address) as visitor:
        yield visitor


def enter_known(ui, answers):
    ui.press("Enter what I already know")
    for label, value in answers.items():
        ui.page.get_by_label(label, exact=True).fill(value)
    ui.press("Save")


@pytest.mark.parametrize("name", ["clinic", "number"])
def test_a_whole_interview_by_keyboard_follows_the_advice(ui, models, name):
    model, row = models[name], json.loads(clinic(1, seed=3)[0].iloc[0].to_json())
    pains = next(column["categories"] for column in model.info()["columns"] if column["name"] == "pain")
    keys = row | {"smoker": 2 - row["smoker"], "pain": pains.index(row["pain"]) + 1}
    ui.open(f"{name}/")
    case = {"known": {}, "bought": []}
    while (advice := model.advise(**case, budget=15, explain=True)).item:
        cost = next(offer.cost for offer in advice.ranking if offer.item == advice.item)
        assert ui.question == advice.question
        assert (f"Costs {cost:g}" if cost else "Free") in ui.text("#price")
        assert float(ui.text("#spent")) == advice.spent
        assert ui.page.locator("#why tbody tr").count() == len(advice.explanation) > 0
        asked = [column for column in advice.columns if column not in case["known"]]
        for place, column in enumerate(asked):
            if place:
                ui.page.keyboard.press("Tab")
            ui.page.keyboard.type(str(keys[column]))
        ui.keys("Enter")
        case["known"] |= {column: row[column] for column in asked}
        case["bought"].append(advice.item)
    assert "nothing more fits the budget" in ui.text("#result")
    if advice.proba:
        assert f"disease: {advice.prediction} (" in ui.question
    else:
        shown = [float(number) for number in re.findall(r"[\d.]+", ui.question)]
        assert shown == pytest.approx([advice.prediction, advice.std], abs=0.5)
        assert "± is one standard deviation" in ui.text("#result")
    ui.check_accessibility()
    record = ui.record()
    assert record["advice"] == advice.to_dict() and record["request"]["known"] == case["known"]


def test_the_user_can_steer(ui, models):
    page = ui.page
    ui.open("clinic/")
    ui.keys("Enter")
    assert "Give an answer" in ui.text("#problem")
    ui.answer("600")
    ui.press("Yes, use 600")
    assert ui.text("#warnings") == models["clinic"].advise({"age": 600}).warnings[0]

    skipped = models["clinic"].advise({"age": 600}, budget=15).item
    ui.press("Can't get this")
    assert ui.record()["request"]["tried"] == [skipped] and ui.text("#spent") == "0"
    ui.press("Back")

    assert page.get_by_role("button", name="ultrasound").is_disabled()
    ui.press("lipid_panel")
    assert ui.text("#price") == "Costs 11.10, with blood draw" and "hdl" in ui.text("#why tbody")
    page.get_by_label("hdl").fill("41")
    ui.reload()
    ui.press("Next")
    assert ui.text("#spent") == "11.10"

    ui.press("Enter what I already know")
    page.get_by_label("Do you smoke?").select_option("No")
    ui.press("Save")
    assert ui.text("#spent") == "11.10"

    ui.press("Change Age in years")
    assert page.get_by_role("textbox").input_value() == "600"
    ui.keys("Backspace", "Enter")  # The caret starts after the value.
    ui.reload()
    known = {"age": 60, "hdl": 41, "smoker": False}
    expected = models["clinic"].advise(known, bought=["age", "lipid_panel"], free=["smoker"], budget=15)
    assert ui.record()["advice"] | {"explanation": None} == expected.to_dict() | {"explanation": None}
    assert f"{expected.prediction} {expected.proba[expected.prediction]:.0%}" in ui.text("#prediction")

    ui.press("Change Known already")
    page.get_by_label("Add their prices").check()
    ui.press("Save")
    assert ui.text("#spent") == "12.10"

    ui.press("Finish now")
    assert "finished early" in ui.text("#result")
    page.get_by_text("When to stop").click()
    page.get_by_label("Stop when this sure").fill("50.1")
    ui.keys("Enter")
    assert "confident enough" in ui.text("#result")

    page.once("dialog", lambda dialog: dialog.accept())
    ui.press("New case")
    assert ui.question == "Age in years" and "None yet" in ui.text("#answers")


NUMBERS = {
    "57": 57,
    "57,5": 57.5,
    "57.": 57,
    "57 Years": 57,
    "５７": 57,
    "5.7e1": 57,
    "540": "540 is outside the usual range",
    "1,50": "1.5 is outside the usual range",
    "−57": "-57 is outside the usual range",
    "1 250,5": "1250.5 is outside the usual range",
    "1,250": "could be 1.25 or 1250",
    "57-": "not a number. The usual range is",
    "5 7": "not a number",
    "6 or 7": "not a number",
    "n/a": "not a number",
    "57 months": "Type the number alone, without “months”",
}


def test_a_number_is_read_as_typed_and_a_slip_is_questioned_with_the_usual_range(ui):
    ui.open("clinic/")
    for typed, expected in NUMBERS.items():
        ui.answer(typed)
        if isinstance(expected, str) and expected != typed:
            ui.keys("Enter")  # Enter once more does not confirm it.
            assert expected in ui.text("#problem") and "None yet" in ui.text("#answers"), typed
            assert ui.page.get_by_role("textbox").input_value() == typed
        else:
            assert ui.text("#answers b") == str(expected), typed
            ui.press("Back")


def test_a_double_tap_gives_one_answer(ui):
    ui.open("clinic/")
    ui.double_tap("Can't get this")
    assert ui.record()["request"]["tried"] == ["age"]


def test_no_answer_is_lost_by_change_back_or_cancel(ui):
    ui.open("clinic/")
    ui.answer("60")
    ui.press("lipid_panel")
    ui.page.get_by_label("hdl").fill("41")
    ui.press("Change Age")
    ui.page.get_by_role("textbox").fill("70")
    ui.press("Cancel")
    assert ui.question == "lipid_panel" and ui.page.get_by_label("hdl").input_value() == "41"
    ui.press("Next")

    enter_known(ui, {"Fasting sugar": "101"})
    for way_in in ("Back", "Change Known already", "Enter what I already know"):
        ui.press(way_in)
        assert ui.page.get_by_label("Fasting sugar").input_value() == "101"
        ui.press("Cancel")
    assert ui.record()["request"]["known"] == {"age": 60, "hdl": 41, "sugar": 101}

    for name in ("Back", "Remove", "Back", "Back", "Next", "lipid_panel"):
        ui.press(name)
    assert ui.page.get_by_label("hdl").input_value() == "41"
    assert ui.record()["request"]["known"] == {"age": 60}


def test_an_item_that_was_passed_over_shows_its_price_and_keeps_to_the_budget(ui):
    ui.open("clinic/")
    for name in ("Fasting sugar", "Can't get this", "Change Fasting sugar"):
        ui.press(name)
    assert ui.text("#price") == "Costs 5.20, with blood draw"
    ui.press("Cancel")
    ui.press("lipid_panel")
    ui.answer("220")
    ui.press("Do you smoke?")
    ui.keys("1", "Enter")
    ui.press("Change Fasting sugar")
    ui.answer("100")
    assert "costs 3.10, and only 2.90 of the budget is left" in ui.text("#problem")
    assert ui.text("#spent") == "12.10"


def test_what_is_known_already_is_listed_once_and_covers_its_fee(ui):
    ui.open("clinic/")
    ui.press("Fasting sugar")
    ui.press("Can't get this")
    enter_known(ui, {"Fasting sugar": "101"})
    assert ui.text("#answers").count("Fasting sugar") == 1 and ui.text("#spent") == "0"
    ui.press("Serum cholesterol")
    assert ui.text("#price") == "Costs 5.17"
    ui.answer("220 mg/dl")
    assert ui.text("#spent") == "5.17" and "blood" not in ui.text("#answers")


def test_a_round_is_one_form_at_its_joint_price_and_ends_in_a_zone(ui, models):
    page, model = ui.page, models["ward"]
    policy = {"rounds": 2, "per_round": 2, "rule_out": 0.0001, "rule_in": 0.9999}
    row = json.loads(clinic(1, seed=3)[0].iloc[0].to_json()) | {"smoker": False}
    columns_of = {item["item"]: item["columns"] for item in model.info()["items"]}
    case = {"known": {}, "bought": [], "round": 0}
    ui.open("rounds/")
    while (advice := model.advise(**case, **policy)).item:
        assert "Undecided: the chance of “yes” is above 0.01% and below 99.99%" in ui.text("#zone")
        assert (f"Round {advice.next_round} of 2" in ui.text("#stage")) == (advice.next_round > case["round"])
        price = re.search(r"Costs ([\d.]+)|Free", ui.text("#price"))[1] or 0
        for column in {column for item in advice.items for column in columns_of[item]} - set(case["known"]):
            field = page.locator(f"[data-column={column}]")
            if column == "smoker":
                field.get_by_label("No").check()
            elif advice.next_round == 2 and column in columns_of[advice.items[1]]:
                page.get_by_label("Declined").last.check()
                row[column] = "Prefer not to say"
            else:
                field.get_by_role("textbox").fill(str(row[column]))
            case["known"][column] = row[column]
        ui.press("Next")
        case["bought"] += advice.fees + advice.items
        case["round"] = advice.next_round
        assert float(ui.text("#spent")) == pytest.approx(advice.spent + float(price))
    shown = ui.record()["advice"]
    assert (shown["proba"], sorted(shown["bought"])) == (advice.proba, sorted(advice.bought))
    assert "last round is done" in ui.text("#result")
    assert "smoker" in case["known"] and "pain" not in case["known"]
    assert "Prefer not to say" in case["known"].values()
    assert ui.text("#answers").count("Taking blood") == case["bought"].count("blood_draw")

    page.get_by_text("When to stop").click()
    page.get_by_label("Risk is the chance of").select_option(advice.prediction)
    page.get_by_label("High risk from").fill("50")
    ui.keys("Enter")
    assert f"High risk: the chance of “{advice.prediction}” is at least 50%" in ui.text("#result")


def test_a_fee_that_is_due_each_round_is_billed_in_each(ui):
    ui.open("rounds/")
    for item, value in [("Fasting sugar", "100"), ("Serum cholesterol", "220")]:
        ui.press(item)
        assert ui.text("#price").endswith(", with Taking blood")
        ui.answer(value)
    assert ui.text("#spent") == "12.47"


def test_an_audited_case_goes_past_the_budget(ui):
    ui.open("audit/")
    ui.answer("60")
    ui.press("ultrasound")
    ui.answer("0.5")
    assert ui.text("#spent") == "20" and "Chosen for the audit" in ui.text("#bill")


def test_several_targets_are_shown_and_the_codebook_gives_labels_units_and_ranges(ui, models):
    ui.open("survey/")
    ui.press("Finish now")
    ui.press("I sleep well")
    assert "Then sleep is" in ui.text("#why")
    ui.page.get_by_label("Often").check()
    ui.press("Next")
    ui.press("Finish now")
    ui.press("How old are you?")
    ui.answer("130")
    assert "must be from 0 to 120 years" in ui.text("#problem")
    ui.answer("41 years")
    assert ui.page.locator("#answers b").all_inner_texts() == ["Often", "41 years"]
    advice = models["survey"].advise({"q1": 3, "age": 41})
    for target in ("sleep", "worry"):
        shown = re.search(rf"{target}: ([\d.]+) ± ([\d.]+)", ui.question).groups()
        assert list(map(float, shown)) == pytest.approx(
            [advice.prediction[target], advice.std[target]], abs=0.5
        )
        assert target in ui.text("#prediction")
    ui.press("Change I sleep well")
    ui.press("Declined to answer")
    assert ui.record()["request"]["known"] == {"q1": "Prefer not to say", "age": 41}
    assert ui.text("#spent") == "14.50"


def test_stopping_rules_are_read_as_meant_and_end_with_the_case(ui):
    page = ui.page
    ui.open("clinic/")
    page.get_by_text("When to stop").click()
    page.get_by_label("Budget for this case").fill("12,5")
    page.get_by_label("Stop when this sure").fill("0.95")
    ui.keys("Enter")
    assert "did you mean 95% or 0.95%?" in ui.text("#stopping-problem")
    ui.check_accessibility()
    ui.press(re.compile("^95%"))
    request = ui.record()["request"]
    assert (request["budget"], request["confidence"]) == (12.5, 0.95)
    assert "changed for this case" in ui.text("summary")
    ui.press("New case")
    assert not {"budget", "confidence"} & set(ui.record()["request"]) and "changed" not in ui.text("summary")


def test_a_calibrated_model_shows_its_set_and_says_when_the_guarantee_does_not_cover_the_case(ui, models):
    advice = models["calibrated"].advise()
    ui.open("calibrated/")
    assert f"Prediction set: {', '.join(advice.prediction_set)}" in ui.text("#prediction")
    ui.press("Finish now")
    assert advice.guarantee in ui.text("#result") and "does not cover" in ui.text("#result")


def test_choices_and_menus_are_answered_by_keyboard_wherever_the_focus_is(ui):
    ui.open("odd/")
    ui.page.locator("#stage h2").focus()
    ui.keys("2", "Enter")
    ui.keys("7", "Enter")
    assert "7 is outside the usual range, 1 to 5" in ui.text("#problem")
    ui.page.get_by_role("radio", name="1").focus()
    ui.page.keyboard.press("ArrowRight")
    ui.keys("Enter")
    ui.keys("ArrowDown", "Enter")
    first, _, town, *_ = ui.page.request.get(f"{ui.address}/odd/v1/model").json()["columns"]
    known = {MARKUP: first["categories"][1], "__proto__": 2, "constructor": town["categories"][0]}
    assert ui.record()["request"]["known"] == known


def test_each_type_has_its_control_and_markup_stays_text(ui):
    page = ui.page
    ui.open("odd/")
    steps = [
        lambda: page.get_by_role("radio", name=f"{MARKUP} a").check(),
        lambda: page.get_by_role("radio", name="4").check(),
        lambda: page.get_by_role("combobox").select_option(f"{MARKUP} town c"),
        lambda: page.fill("input[type=date]", "2021-03-04"),
        lambda: page.get_by_role("checkbox", name="rash").check(),
    ]
    for number, answer in enumerate(steps):
        assert ui.question == f"{MARKUP} {number}?"
        answer()
        assert page.locator("main img, main script, main b b").count() == 0
        ui.press("Next")
    assert ui.question.startswith(f"{MARKUP} y: {MARKUP} (") and page.locator("main img").count() == 0
    ui.reload()
    known = {MARKUP: f"{MARKUP} a", "__proto__": 4, "constructor": f"{MARKUP} town c", "seen": "2021-03-04"}
    known |= {"signs: cough": False, "signs: fever": False, "signs: rash": True}
    assert ui.record()["request"]["known"] == known
    assert "nothing is left to ask" in ui.text("#result")


def test_time_does_not_go_back_after_a_step_that_cannot_be_had(ui):
    ui.open("steps/")
    assert re.search(r"(Yes|No) \d+%", ui.text("#prediction"))
    ui.press("Finish now")
    ui.press("Show 3 more")
    assert ui.page.locator("button.offer").count() == 8
    ui.page.get_by_role("searchbox").fill("T7")
    assert ui.page.locator("button.offer").count() == 1
    ui.press("t7")
    ui.press("Can't get this")
    assert ui.question == "t8" and ui.page.locator("#ranking").count() == 0


def test_the_token_is_asked_for_once(ui):
    ui.open("")
    ui.page.get_by_label("Token").fill("wrong")
    ui.keys("Enter")
    expect(ui.page.locator("#problem")).to_contain_text("did not accept")
    ui.page.get_by_label("Token").fill("sesame")
    ui.keys("Enter")
    expect(ui.page.locator("#stage h2")).to_have_text("Age in years")
    ui.keys("6", "0", "Enter")
    ui.reload()
    record = ui.record()
    assert record["request"]["known"] == {"age": 60} and "sesame" not in json.dumps(record)


def test_nothing_is_lost_while_the_server_is_away_or_serves_another_model(ui):
    ui.open("clinic/")
    # The request hangs, and the page's clock runs fast so that the test need not wait.
    ui.page.route("**/v1/advise", lambda route: None, times=1)
    ui.page.evaluate("timeout = AbortSignal.timeout.bind(AbortSignal); 0")
    ui.page.evaluate("AbortSignal.timeout = ms => timeout(ms / 100); 0")
    ui.keys("6", "0", "Enter")
    assert "did not answer" in ui.text("#problem")
    ui.page.evaluate("AbortSignal.timeout = timeout; 0")
    ui.press("Try again")
    ui.page.evaluate("sessionStorage['askwise case /steps/'] = sessionStorage['askwise case /clinic/']")
    ui.open("steps/")
    assert "does not suit this model" in ui.question and ui.record()["request"]["known"] == {"age": 60}
    ui.page.once("dialog", lambda dialog: dialog.accept())
    ui.press("New case")
    assert "Question 1" in ui.text("#stage")


def test_an_image_model_says_that_it_cannot_interview(ui):
    ui.open("images/")
    assert "cannot interview" in ui.text("#stage")
