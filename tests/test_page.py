"""The interview page, end to end in headless Chromium, mounted under prefixes in one app."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from fastapi import FastAPI
from pictures import spotted
from playwright.sync_api import expect, sync_playwright
from problems import clinic
from serving import served, time_steps

import askwise
from askwise.server import create_app

MARKUP = '<img src=x onerror="alert(1)"><b>&amp;'


def odd_model():
    """Every kind of control, with markup and the names of JavaScript's own properties."""
    rng, rows = np.random.default_rng(0), 120
    X = pd.DataFrame(
        {
            MARKUP: rng.choice([f"{MARKUP} a", "</script> b"], rows),
            "__proto__": rng.integers(1, 6, rows),
            "constructor": rng.choice([f"{MARKUP} town {letter}" for letter in "abcdefghijkl"], rows),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )
    prices = [{"item": name, "cost": 0, "question": f"{MARKUP} {number}?"} for number, name in enumerate(X)]
    y = pd.Series(np.where(X["__proto__"] + rng.normal(size=rows) > 2, MARKUP, "low"), name=f"{MARKUP} y")
    return askwise.Classifier(prices, "tree", baseline=False).fit(X, y)


@pytest.fixture(scope="module")
def models(fitted):
    return {
        "clinic": fitted("dime"),
        "number": fitted("dime", True),
        "odd": odd_model(),
        "steps": time_steps(8),
        "images": askwise.Classifier(method="tree", patch=8, baseline=False).fit(*spotted(30)),
    }


@pytest.fixture(scope="module")
def address(models):
    app = FastAPI()
    for name, model in models.items():
        app.mount(f"/{name}", create_app(model, token="", budget=15))
    app.mount("/", create_app(models["clinic"], token="sesame"))
    with served(app) as address:
        yield address


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), timeout=120_000)
        expect.set_options(timeout=60_000)
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        tab.set_default_timeout(60_000)
        yield tab
        browser.close()


class Interview:
    """The page as a user meets it, on a screen the size of a phone."""

    def __init__(self, page, address):
        self.page, self.address = page, address

    def open(self, path):
        self.page.goto(f"{self.address}/{path}")
        self.settle()

    def settle(self):
        self.page.wait_for_selector("body:not([aria-busy=true]) h2")
        assert self.page.evaluate("document.documentElement.scrollWidth") <= 360

    def reload(self):
        self.page.reload()
        self.settle()

    def press(self, name):
        self.page.get_by_role("button", name=name).first.dispatch_event("click")
        self.settle()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def text(self, selector):
        return self.page.inner_text(selector)

    def record(self):
        with self.page.expect_download() as download:
            self.press("Download")
        return json.loads(download.value.path().read_text())


@pytest.fixture
def ui(tab, address):
    troubles = []
    watchers = {
        "pageerror": lambda error: troubles.append(error),
        "request": lambda request: address in request.url or troubles.append(request.url),
        "console": lambda message: "Security Policy" in message.text and troubles.append(message.text),
    }
    for event, watcher in watchers.items():
        tab.on(event, watcher)
    yield Interview(tab, address)
    tab.evaluate("sessionStorage.clear()")
    for event, watcher in watchers.items():
        tab.remove_listener(event, watcher)
    assert not troubles


@pytest.mark.parametrize("name", ["clinic", "number"])
def test_a_whole_interview_by_keyboard_follows_the_advice(ui, models, name):
    model, row = models[name], json.loads(clinic(1, seed=3)[0].iloc[0].to_json())
    pains = next(column["categories"] for column in model.info()["columns"] if column["name"] == "pain")
    keys = row | {"smoker": 2 - row["smoker"], "pain": pains.index(row["pain"]) + 1}
    ui.open(f"{name}/")
    case = {"known": {}, "bought": []}
    while (advice := model.advise(**case, budget=15, explain=True)).item:
        cost = next(offer.cost for offer in advice.ranking if offer.item == advice.item)
        assert ui.text("h2") == advice.question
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
        assert f"disease: {advice.prediction} (" in ui.text("h2")
    else:
        shown = [float(number) for number in re.findall(r"[\d.]+", ui.text("h2"))]
        assert shown == pytest.approx([advice.prediction, advice.std], abs=0.5)
    record = ui.record()
    assert record["advice"] == advice.to_dict() and record["request"]["known"] == case["known"]


def test_the_user_can_steer(ui, models):
    page = ui.page
    ui.open("clinic/")
    ui.keys("Enter")
    assert "Give an answer" in ui.text("#problem")
    for wrong, words in [("n/a", "not a number"), ("6 or 7", "takes a number")]:
        page.get_by_role("textbox").fill(wrong)
        ui.keys("Enter")
        assert words in ui.text("#problem") and page.get_by_role("textbox").input_value() == wrong
    page.get_by_role("textbox").fill("600")
    assert "Outside the range" in ui.text(".field")
    ui.keys("Enter")

    skipped = models["clinic"].advise({"age": 600}, budget=15).item
    ui.press("Can't get this")
    assert ui.record()["request"]["tried"] == [skipped] and ui.text("#spent") == "0"
    ui.press("Back")

    assert page.get_by_role("button", name="ultrasound").is_disabled()
    ui.press("lipid_panel")
    assert ui.text("#price") == "Costs 11.10, with blood_draw" and "hdl" in ui.text("#why tbody")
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
    page.get_by_role("textbox").fill("60")
    ui.press("Save")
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
    page.get_by_label("Stop when this sure").fill("50")
    ui.keys("Enter")
    assert "confident enough" in ui.text("#result")

    page.once("dialog", lambda dialog: dialog.accept())
    ui.press("New case")
    assert ui.text("h2") == "Age in years" and "None yet" in ui.text("#answers")


def test_each_type_has_its_control_and_markup_stays_text(ui):
    page = ui.page
    ui.open("odd/")
    steps = [
        lambda: page.get_by_role("radio", name=f"{MARKUP} a").check(),
        lambda: page.get_by_role("radio", name="4").check(),
        lambda: page.get_by_role("combobox").select_option(f"{MARKUP} town c"),
        lambda: page.fill("input[type=date]", "2021-03-04"),
    ]
    for number, answer in enumerate(steps):
        assert ui.text("h2") == f"{MARKUP} {number}?"
        answer()
        assert page.locator("main img, main script, main b b").count() == 0
        ui.press("Next")
    assert ui.text("h2").startswith(f"{MARKUP} y: {MARKUP} (") and page.locator("main img").count() == 0
    ui.reload()
    known = {MARKUP: f"{MARKUP} a", "__proto__": 4, "constructor": f"{MARKUP} town c", "seen": "2021-03-04"}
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
    assert ui.text("h2") == "t8" and ui.page.locator("#ranking").count() == 0


def test_the_token_is_asked_for_once(ui):
    ui.open("")
    ui.page.get_by_label("Token").fill("wrong")
    ui.keys("Enter")
    expect(ui.page.locator("#problem")).to_contain_text("did not accept")
    ui.page.get_by_label("Token").fill("sesame")
    ui.keys("Enter")
    expect(ui.page.locator("h2")).to_have_text("Age in years")
    ui.keys("6", "0", "Enter")
    ui.reload()
    record = ui.record()
    assert record["request"]["known"] == {"age": 60} and "sesame" not in json.dumps(record)


def test_nothing_is_lost_while_the_server_is_away_or_serves_another_model(ui):
    ui.open("clinic/")
    ui.page.route("**/v1/advise", lambda route: route.abort(), times=1)
    ui.keys("6", "0", "Enter")
    assert "did not answer" in ui.text("#problem")
    ui.keys("Enter")
    ui.page.evaluate("sessionStorage['askwise case /steps/'] = sessionStorage['askwise case /clinic/']")
    ui.open("steps/")
    assert "does not suit this model" in ui.text("h2") and ui.record()["request"]["known"] == {"age": 60}
    ui.page.once("dialog", lambda dialog: dialog.accept())
    ui.press("New case")
    assert "Question 1" in ui.text("#stage")


def test_an_image_model_says_that_it_cannot_interview(ui):
    ui.open("images/")
    assert "cannot interview" in ui.text("#stage")
