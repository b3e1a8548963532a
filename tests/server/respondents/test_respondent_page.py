"""The respondent's page, end to end in headless Chromium."""

import functools

import numpy as np
import pandas as pd
import pytest
from browsing import chromium, new_tab, watched
from fastapi import FastAPI
from playwright.sync_api import expect
from serving import questionnaire, served, until

import askwise
from askwise._live.stored_table import answers_table
from askwise.server import create_app

pytestmark = pytest.mark.slow


@functools.cache
def german_study():
    rng, rows = np.random.default_rng(0), 150
    X = pd.DataFrame(
        {
            "income": rng.integers(900, 7777, rows),
            "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 600, rows), "D"),
            "children": rng.integers(1, 4, rows),
            "content": rng.integers(1, 6, rows),
            "car": rng.random(rows) < 0.5,
        }
    )
    codebook = [
        {"column": "income", "question": "Einkommen", "missing": "-9=Möchte ich nicht sagen"},
        {"column": "start", "question": "Beginn"},
        {"column": "children", "question": "Kinder", "choices": "1=0|2=1|3=2"},
        {
            "column": "content",
            "question": "Zufrieden",
            "choices": "1=Gar nicht|5=Sehr|9=Keine Angabe",
            "range": "1..5",
        },
        {"column": "car", "question": "Auto"},
    ]
    model = askwise.Regressor(method="panel", effort=0.05, baseline=False, codebook=codebook)
    return model.fit(X, X["income"] / 1000 + X["content"] + rng.normal(size=rows))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("respondents") / "answers.sqlite"


@pytest.fixture(scope="module")
def address(store):
    app = FastAPI()
    with served(app) as address:
        settings = {"token": "sesame", "respondent": True, "store": store}
        app.mount("/paged", create_app(questionnaire(), per_round=5, min_gain=0, **settings))
        panel = {"id_parameter": "PROLIFIC_PID", "finish_url": f"{address}/healthz?s={{STUDY_ID}}&p={{id}}"}
        app.mount("/panel", create_app(questionnaire(), budget=8, **panel, **settings))
        german = settings | {"store": store.with_name("german.sqlite"), "words": "de"}
        app.mount("/de", create_app(german_study(), per_round=5, min_gain=0, **german))
        finish_url = f"{address}/paged/healthz?who={{id}}"
        app.mount("/", create_app(questionnaire(), budget=15, finish_url=finish_url, **settings))
        yield address


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield new_tab(browser)


@pytest.fixture
def ui(tab, address):
    with watched(tab, address) as visitor:
        yield visitor


def stored(store, id):
    return answers_table(store).set_index("id").loc[id].dropna()


def test_each_answer_is_kept_as_it_is_given_and_only_its_own_browser_resumes(ui, store):
    page = ui.page

    def question(title):
        return page.get_by_role("group", name=title)

    ui.open("paged/?id=ann")
    assert ui.text("#progress") == "Questions 1 to 5 of at most 5"
    assert "In years" in ui.text("#stage") and "usual" not in ui.text("#stage")
    question("I sleep well").get_by_label("Often").check()
    question("I <b>worry</b>").get_by_label("Never").check()
    question("I <b>worry</b>").get_by_label("Prefer not to say").check()
    until(lambda: "ann" in set(answers_table(store)["id"]) and stored(store, "ann")["declined"] == "q3")

    keys = page.evaluate("({...localStorage})")
    page.evaluate("sessionStorage.clear(), localStorage.clear()")
    ui.reload()
    assert "started on another device" in ui.text("#stage") and "Often" not in ui.text("#stage")
    page.evaluate("keys => void Object.assign(localStorage, keys)", keys)
    ui.reload()
    expect(question("I sleep well").get_by_label("Often")).to_be_checked()
    expect(question("I <b>worry</b>").get_by_label("Prefer not to say")).to_be_checked()

    ui.press("Next")
    assert "Please give an answer" in ui.text("#problem")
    question("I wake rested").get_by_label("Never").check()
    question("I keep things tidy").get_by_label("Sometimes").check()
    ui.answer("130")
    assert "must be from 0 to 120 years" in ui.text("#problem")
    ui.check_accessibility()
    ui.answer("99 years")
    ui.press("Yes, it is right")
    assert ui.question == "Thank you"
    ui.check_accessibility()
    expected = {"q1": 3, "q2": 1, "declined": "q3", "order": 2, "age": 99, "stop": "exhausted"}
    assert stored(store, "ann")[list(expected)].to_dict() == expected


def test_a_failed_request_is_sent_again_and_the_end_redirects(ui, store, address):
    page = ui.page
    ui.open("?id=b%26b")
    assert ui.text("#progress") == "Question 1 of at most 2"
    page.route("**/v1/interview", lambda route: route.abort())
    page.get_by_label("Prefer not to say").check()
    ui.press("Next")
    assert "did not answer" in ui.text("#problem")
    page.unroute("**/v1/interview")
    ui.press("Try again")
    assert ui.text("#progress") == "Question 2 of at most 2"
    page.get_by_label("Prefer not to say").check()
    ui.button("Next").dispatch_event("click")
    page.wait_for_url(f"{address}/paged/healthz?who=b%26b")
    assert stored(store, "b&b")["stop"] == "budget"


def test_on_a_shared_tablet_nobody_sees_or_changes_the_answers_of_the_one_before(ui, store):
    page = ui.page

    def go_away_and_back():
        page.goto(f"{ui.address}/healthz")
        page.go_back()

    def leave_idle():
        page.clock.fast_forward("06:00")

    page.clock.install()
    ui.open("paged/")
    ways = [ui.reload, go_away_and_back, leave_idle, lambda: ui.press("another person")]
    for count, next_person_comes in enumerate(ways, 1):
        ui.group("I sleep well").get_by_label("Often").check()
        until(lambda count=count: answers_table(store)["id"].str.startswith("anonymous-").sum() == count)
        next_person_comes()
        ui.settle()
        assert page.locator("input:checked").count() == 0
    table = answers_table(store)
    left = table[table["id"].str.startswith("anonymous-")]
    assert list(left["q1"]) == [3] * 4 and left.filter(like="prediction").isna().all(axis=None)


def test_a_panels_link_gives_the_id_and_its_other_parameters_reach_the_end(ui, store, address):
    for id in ("first", "second"):
        ui.open(f"panel/?PROLIFIC_PID={id}&STUDY_ID=a%26b")
        ui.page.get_by_label("Prefer not to say").check()
        ui.button("Next").dispatch_event("click")
        ui.page.wait_for_url(f"{address}/healthz?s=a%26b&p={id}")
        assert stored(store, id)["STUDY_ID"] == "a&b"
    for link in ("panel/?PROLIFIC_PID={{%PROLIFIC_PID%}}", "panel/", "?PROLIFIC_PID=third"):
        ui.open(link)
        assert "link is incomplete or not valid" in ui.text("#stage")


def test_a_stale_tab_is_told_that_its_answers_were_not_saved(ui, tab, store, address):
    ui.open("panel/?PROLIFIC_PID=twice")
    with tab.context.new_page() as other_tab:
        other_tab.goto(f"{address}/panel/?PROLIFIC_PID=twice")
        other_tab.get_by_label("Prefer not to say").check()
        other_tab.keyboard.press("Enter")
        other_tab.wait_for_url("**/healthz*")
    ui.page.locator("#stage .field input").first.focus()
    ui.keys("2", "Enter")
    assert ui.question == "These answers were not saved" and stored(store, "twice")["declined"]


def test_a_german_study_is_asked_read_and_written_as_german(ui, store):
    page = ui.page
    ui.open("de/?id=anna")
    assert (page.title(), page.get_attribute("html", "lang")) == ("Fragebogen", "de")
    labels = {
        title: ui.group(title).locator("label span, label.check").all_inner_texts()
        for title in ("Kinder", "Zufrieden", "Auto", "Einkommen")
    }
    assert labels == {
        "Kinder": ["0", "1", "2", "Keine Angabe"],
        "Zufrieden": ["Gar nicht", "2", "3", "4", "Sehr", "Keine Angabe"],
        "Auto": ["Ja", "Nein", "Keine Angabe"],
        "Einkommen": ["Möchte ich nicht sagen"],
    }

    # A key acts on the question in focus, even from its box for declining.
    for title, key, label in [
        ("Zufrieden", "1", "Gar nicht"),
        ("Zufrieden", "5", "Sehr"),
        ("Kinder", "0", "0"),
    ]:
        ui.group(title).get_by_label("Keine Angabe").focus()
        ui.keys(key)
        assert ui.group(title).get_by_role("radio", name=label, exact=True).is_checked()
    ui.group("Auto").get_by_label("Ja").check()
    ui.group("Auto").get_by_label("Keine Angabe").focus()
    ui.keys("Enter")
    assert page.locator("input:checked").count() == 3 and not ui.group("Auto").get_by_label("Ja").is_checked()

    income, start = (page.locator(f"[data-column={name}] input") for name in ("income", "start"))
    for typed_income, date, complaint in [
        ("2.500", "0025-04-03", "Bitte prüfen Sie das Datum und geben Sie das Jahr vierstellig an."),
        ("viel", "2025-04-03", "Bitte geben Sie eine Zahl in Ziffern ein."),
        ("250.000", "2025-04-03", "250000 ist eine ungewöhnliche Antwort. Stimmt sie?"),
    ]:
        income.fill(typed_income)
        start.fill(date)
        ui.press("Weiter")
        assert ui.text("#problem p") == complaint
    income.fill("2.500")
    ui.press("Weiter")
    assert ui.question == "Vielen Dank"

    identity = {"id": "bernd", "key": "k" * 20}
    sent = page.request.post(f"{ui.address}/de/v1/interview", data=identity).text()
    assert str(german_study().info()["columns"][0]["max"]) not in sent
    answers = {"income": "Möchte ich nicht sagen", "content": "Keine Angabe", "start": "030425"}
    page.request.post(f"{ui.address}/de/v1/interview", data=identity | {"page": 1, "answers": answers})
    table = answers_table(store.with_name("german.sqlite"))
    assert table[["income", "content", "start", "declined"]].to_numpy().tolist() == [
        [2500, 5, "2025-04-03", "car"],
        [-9, 9, "2025-04-03", "income|content"],
    ]
    assert table["children"][0] == 1 and pd.api.types.is_integer_dtype(table["income"])
