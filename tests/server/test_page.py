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
from serving import questionnaire, served, time_steps, ward_model, work_up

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
        "clinic": fitted("mixture"),
        "calibrated": copy.copy(fitted("mixture")).calibrate(X, disease, coverage=0.9, budget=15),
        "number": fitted("mixture", True),
        "odd": odd_model(),
        "ward": ward_model(),
        "survey": questionnaire(),
        "steps": time_steps(),
        "images": askwise.Classifier(method="tree", patch=8, baseline=False).fit(*spotted(30)),
    }


@pytest.fixture(scope="module")
def address(models, tmp_path_factory):
    app = FastAPI()
    for name, model in models.items():
        app.mount(f"/{name}", create_app(model, token="", budget=15))
    zones = {"rule_out": 0.0001, "rule_in": 0.9999}
    app.mount("/rounds", create_app(models["ward"], token="", rounds=2, per_round=2, **zones))
    app.mount("/work-up", create_app(work_up(), token="", rounds=2, budget=135))
    app.mount("/one-round", create_app(work_up(), token="", rounds=1, budget=45))
    store = tmp_path_factory.mktemp("page") / "cases.sqlite"
    app.mount("/stored", create_app(work_up(), token="", rounds=2, budget=130, store=store))
    stakes = {"error_costs": {"yes": 1, "no": 1}, "stake": "loan"}
    app.mount("/stakes", create_app(models["clinic"], token="", **stakes))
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


def known_in(ui):
    record = ui.record()
    return {name: value for line in record["record"] for name, value in line["answers"].items()} | record[
        "known"
    ]


def unavailable_in(ui):
    return [line["item"] for line in ui.record()["record"] if line["state"] == "unavailable"]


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
    scale = 100 if advice.proba else 1
    effects = ui.page.locator(".effects .cost").all_inner_texts()
    shown = [float(effect.replace("−", "-")) for effect in effects]
    assert shown == pytest.approx([scale * reason.effect for reason in advice.reasons], abs=0.051) and shown
    ui.check_accessibility()
    record = ui.record()
    assert record["advice"] == advice.to_dict() == model.case(record["case"], budget=15).explain().to_dict()


def test_the_user_can_steer(ui, models):
    page = ui.page
    ui.open("clinic/")
    ui.keys("Enter")
    assert "Give an answer" in ui.text("#problem")
    ui.answer("600")
    ui.press("Yes, use 600")
    assert "Age in years: 600 is far outside what training saw, and was confirmed" in ui.text("#warnings")

    skipped = models["clinic"].advise({"age": 600}, budget=15).item
    ui.press("Can't get this")
    assert unavailable_in(ui) == [skipped] and ui.text("#spent") == "0"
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
    assert ui.record()["advice"].items() >= expected.to_dict().items()
    assert f"{expected.prediction} {expected.proba[expected.prediction]:.0%}" in ui.text("#prediction")

    ui.press("Change Known already")
    page.get_by_label("Add their prices").check()
    ui.press("Save")
    assert ui.text("#spent") == "12.10"

    ui.press("Finish now")
    assert "finished early" in ui.text("#result")
    page.get_by_text("When to stop").click()
    page.get_by_label("Stop when this sure").fill(f"{100 * max(expected.proba.values()) - 0.1:.1f}")
    ui.keys("Enter")
    assert "sure enough" in ui.text("#result")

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
    "1,250": "could be 1250 or 1.25",
    "57-": "takes a number",
    "5 7": "takes a number",
    "6 or 7": "but got '6 or 7'",
    "n/a": "Give an answer",
    "684 months": 57,
    "57 kg": "years",
}


def test_a_number_is_read_as_typed_and_a_slip_is_questioned_with_the_usual_range(ui):
    ui.open("clinic/")
    for typed, expected in NUMBERS.items():
        ui.answer(typed)
        if isinstance(expected, str):
            ui.keys("Enter")  # Enter once more does not confirm it.
            assert expected in ui.text("#problem") and "None yet" in ui.text("#answers"), typed
            assert ui.page.get_by_role("textbox").input_value() == typed
        else:
            assert ui.page.locator("#answers b").all_inner_texts() == [str(expected)], (
                typed,
                ui.text("#stage"),
            )
            ui.press("Back")


def test_a_double_tap_gives_one_answer(ui):
    ui.open("clinic/")
    ui.double_tap("Can't get this")
    assert unavailable_in(ui) == ["age"]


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
    for way_in in ("Change Known already", "Enter what I already know"):
        ui.press(way_in)
        assert ui.page.get_by_label("Fasting sugar").input_value() == "101"
        ui.press("Cancel")
    assert known_in(ui) == {"age": 60, "hdl": 41, "sugar": 101}

    for name in ("Change Known already", "Remove", "Back", "Back", "Next", "lipid_panel"):
        ui.press(name)
    assert ui.page.get_by_label("hdl").input_value() == "41"
    assert known_in(ui) == {"age": 60}


def test_an_item_that_was_passed_over_shows_its_price_and_keeps_to_the_budget(ui):
    ui.open("clinic/")
    for name in ("Fasting sugar", "Can't get this", "Change Fasting sugar"):
        ui.press(name)
    assert ui.text("#price") == "Costs 5.20"
    ui.press("Cancel")
    ui.press("lipid_panel")
    ui.answer("220")
    ui.press("Do you smoke?")
    ui.keys("1", "Enter")
    ui.press("Change Fasting sugar")
    ui.answer("100")
    assert "costs 3.10, which takes the case over its budget" in ui.text("#problem")
    assert ui.text("#spent") == "12.10"
    ui.press("Record it anyway")
    assert ui.text("#spent") == "15.20" and "Over budget" in ui.text("#bill")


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
        assert re.search("Undecided.*is above 0.01% and below 99.99%", ui.text("#prediction"), re.DOTALL)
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


def test_a_fee_that_is_due_each_round_is_billed_in_each(ui):
    ui.open("rounds/")
    for item, value in [("Fasting sugar", "100"), ("Serum cholesterol", "220")]:
        while ui.page.get_by_role("button", name="Leave out").count():
            ui.press("Leave out")
        ui.press(item)
        assert ui.text("#price").endswith(", with Taking blood")
        ui.answer(value)
    assert ui.text("#spent") == "12.47"


def test_a_stake_that_is_no_answer_is_asked_for(ui):
    ui.open("stakes/")
    ui.answer("60")
    assert "at stake" in ui.question
    ui.answer("0.01")
    assert "worth its price" in ui.text("#result")
    ui.page.get_by_text("When to stop").click()
    ui.page.get_by_label("Stake").fill("5000")
    ui.keys("Enter")
    assert "Question 2" in ui.text("#stage") and known_in(ui) == {"age": 60}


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
    assert known_in(ui) == {"q1": "Prefer not to say", "age": 41}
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
    assert ui.case()["policy"] == {"budget": 12.5, "confidence": 0.95}
    assert "Aim to spend" in ui.page.locator("details label").first.text_content()
    assert "changed for this case" in ui.text("summary")
    ui.press("New case")
    assert not ui.case()["policy"] and "changed" not in ui.text("summary")


def test_a_calibrated_model_shows_its_set_and_says_when_the_guarantee_does_not_cover_the_case(ui, models):
    advice = models["calibrated"].advise()
    ui.open("calibrated/")
    assert f"Prediction set: {', '.join(advice.prediction_set)}" in ui.text("#prediction")
    ui.press("Finish now")
    assert advice.guarantee not in ui.text("#result") and "does not cover" in ui.text("#result")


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
    assert known_in(ui) == known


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
    assert known_in(ui) == known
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
    assert known_in(ui) == {"age": 60} and "sesame" not in json.dumps(ui.record())


def test_nothing_is_lost_while_the_server_is_away_or_serves_another_model(ui):
    ui.open("clinic/")
    # The request hangs, and the page's clock runs fast so that the test need not wait.
    ui.page.route("**/v1/*", lambda route: None, times=1)
    ui.page.evaluate("timeout = AbortSignal.timeout.bind(AbortSignal); 0")
    ui.page.evaluate("AbortSignal.timeout = ms => timeout(ms / 100); 0")
    ui.keys("6", "0", "Enter")
    assert "did not answer" in ui.text("#problem")
    ui.page.evaluate("AbortSignal.timeout = timeout; 0")
    ui.press("Try again")
    ui.page.evaluate(
        "sessionStorage['askwise open case /steps/'] = sessionStorage['askwise open case /clinic/']"
    )
    ui.open("steps/")
    assert (
        "does not suit this model" in ui.question and {"answer": {"age": 60}} in ui.record()["case"]["events"]
    )
    ui.page.once("dialog", lambda dialog: dialog.accept())
    ui.press("New case")
    assert "Question 1" in ui.text("#stage")


def start_work_up(ui, path="work-up/", smokes="no"):
    """Answer the questions that need no round."""
    ui.open(path)
    while "Round" not in ui.text("#stage .eyebrow"):
        if ui.question == "Do you smoke?":
            ui.page.get_by_role("radio", name=smokes).dispatch_event("click")
            ui.press("Next")
        else:
            ui.answer({"ECG": "0.5", "Pack years": "27"}[ui.question])


def choose(ui, *titles):
    """Make the round of exactly these items."""
    while ui.page.get_by_role("button", name="Leave out").count():
        ui.press("Leave out")
    for title in titles:
        ui.press(re.compile(f"^{title}"))


def test_a_result_to_come_is_billed_and_is_taken_later_with_what_was_ordered_left_alone(ui):
    start_work_up(ui)
    choose(ui, "Troponin", "Scan")
    assert "Round 1 of 2" in ui.text("#stage") and ui.text("#price") == "Costs 107, with Taking blood"
    ui.tick("Troponin", "Result to come")
    ui.check_accessibility()
    ui.press("The rest are to come")
    assert ui.text("#spent") == "123" and "Result so far" in ui.text("#result")
    assert "Result to come: Scan" in ui.text("#result") and "Scan · Round 1" in ui.text("#answers")
    ui.press("Enter Scan")
    ui.answer("2.5")
    advice = work_up().case(ui.case()).advice
    assert (advice.spent, advice.pending) == (123, ["troponin"])
    assert f"{advice.proba['yes']:.0%}" in ui.text("#prediction")

    ui.page.once("dialog", lambda dialog: dialog.accept())
    ui.press("New case")
    start_work_up(ui)
    choose(ui, "Scan")
    ui.press("Result to come")
    round_2 = ui.question
    ui.page.get_by_text("When to stop").click()
    ui.page.get_by_label("High risk from").fill("40")
    ui.keys("Enter")
    ui.press("Enter Scan")
    ui.answer("3")
    assert (
        ui.question == round_2 and "Round 2 of 2" in ui.text("#stage") and "is to stop" in ui.text("#stage")
    )
    ui.press("Follow the advice")
    assert ui.question.startswith("High risk") and ui.text("#spent") == "106"


def test_a_corrected_condition_withholds_what_depended_on_it(ui):
    start_work_up(ui, smokes="yes")
    ui.press("Change Do you smoke?")
    ui.page.get_by_role("radio", name="no").dispatch_event("click")
    ui.press("Save")
    ui.press("Finish now")
    risk = work_up().advise({"ecg": 0.5, "smoker": "no"}).proba["yes"]
    assert f"{risk:.0%}" in ui.text("#prediction") and ui.text("#answers s") == "27"
    assert "Not used: Pack years. It applies only if smoker == yes" in ui.text("#result")


def test_another_unit_is_converted_and_a_far_value_is_confirmed_and_named(ui):
    start_work_up(ui)
    choose(ui, "Troponin", "Platelets")
    ui.group("Platelets").get_by_role("textbox").fill("250")
    ui.group("Troponin").get_by_role("textbox").fill("4.5 mmol/L")
    ui.press("Next")
    assert "ng/mL" in ui.text("#problem") and "without" not in ui.text("#problem")
    ui.group("Troponin").get_by_role("textbox").fill("4.5 mg/L")
    ui.press("Finish now")
    ui.press("Yes, use 250")
    assert ui.text("#flash") == "4.5 mg/L is 4500 ng/mL." and "4500 ng/mL" in ui.text("#answers")
    assert "Platelets: 250 is far outside what training saw, and was confirmed" in ui.text("#result")


def test_the_zone_leads_and_the_card_names_a_compulsory_test_that_is_missing(ui):
    start_work_up(ui, smokes="yes")
    choose(ui, "Spirometry")
    assert "Only if smoker == yes" in ui.text("#stage") and "every case" not in ui.text("#stage")
    ui.press("Can't get this")
    ui.press("Change Pack years")
    ui.answer("14")
    risk = work_up().case(ui.case()).advice.proba["yes"]
    assert 0.15 < risk < 0.5
    colours = set()
    for low, high, zone in [("", "15", "High risk"), ("", "99", "Undecided"), ("55", "", "Low risk")]:
        ui.page.get_by_text("When to stop").click()
        ui.page.get_by_label("Low risk up to").fill(low)
        ui.page.get_by_label("High risk from").fill(high)
        ui.keys("Enter")
        if zone == "Undecided":
            ui.press("Finish now")
        assert ui.question == f"{zone}: {risk:.0%}" and ui.text("#prediction .figure") == f"{zone} {risk:.0%}"
        colours.add(ui.page.locator("#result .zone").evaluate("zone => getComputedStyle(zone).color"))
    assert len(colours) == 3 and "Missing, though it is compulsory: Spirometry" in ui.text("#result")
    ui.check_accessibility()


def test_marks_survive_a_reload_and_going_back_and_none_is_sent_unseen(ui):
    start_work_up(ui)
    choose(ui, "Troponin", "Platelets", "Scan")
    ui.group("Scan").get_by_role("textbox").fill("1")
    marks = {"Troponin": "Declined", "Platelets": "Can't get this", "Scan": "Result to come"}
    for title, mark in marks.items():
        ui.tick(title, mark)
    for leave_and_return in (ui.reload, lambda: (ui.press("Next"), ui.press("Back"))):
        leave_and_return()
        assert all(ui.group(title).get_by_label(mark).is_checked() for title, mark in marks.items())
        assert ui.group("Scan").get_by_role("textbox").input_value() == ""
    ui.group("Troponin").get_by_role("textbox").fill("3000")
    ui.press("Finish now")
    assert known_in(ui) == {"ecg": 0.5, "smoker": "no", "troponin": 3000} and unavailable_in(ui) == [
        "platelets"
    ]


def test_a_round_can_be_changed_within_the_budget_less_what_is_set_aside(ui):
    ui.open("one-round/")
    enter_known(ui, {"Pack years": "20"})
    start_work_up(ui, "one-round/", smokes="yes")
    choose(ui, "Troponin")
    # 16 is spent and 17 is on the form. Platelets at 8 would fit the 45, but for the 10 of spirometry.
    assert ui.button(re.compile("^Platelets")).is_disabled()
    choose(ui, "Platelets")
    ui.answer("250000")
    assert ui.question == "Spirometry" and "Extra round" in ui.text("#stage")
    ui.answer("0")
    assert ui.text("#spent") == "39" and not re.search("Round 2", ui.text("main"))


def test_a_colleague_enters_a_late_result_by_the_id_and_the_first_tab_loses_nothing(ui, tab, address):
    ui.open("stored/")
    ui.page.get_by_label("Case id").fill(MARKUP)
    ui.press("Open or start")
    assert "so this starts it" in ui.text("#flash")
    start_work_up(ui, "stored/")
    choose(ui, "Scan")
    ui.press("Result to come")
    choose(ui, "Troponin")
    ui.page.locator("#stage input[type=text]").fill("3100")

    with tab.context.new_page() as other_tab, watched(other_tab, address) as colleague:
        colleague.open("stored/")
        assert "Scan" in colleague.text("#stored")
        colleague.press(MARKUP)
        colleague.press("Enter Scan")
        colleague.answer("2")
        assert MARKUP not in colleague.text("#stored").partition("Open or start")[2]

    ui.press("Next")
    assert "Someone else has added" in ui.text("#problem") and ui.question == "Troponin"
    ui.press("Next")
    assert known_in(ui) == {"ecg": 0.5, "smoker": "no", "scan": 2, "troponin": 3100}


def test_an_image_model_says_that_it_cannot_interview(ui):
    ui.open("images/")
    assert "cannot interview" in ui.text("#stage")
