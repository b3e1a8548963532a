"""The respondent's page, end to end in headless Chromium."""

import pytest
from browsing import chromium, new_tab, watched
from fastapi import FastAPI
from playwright.sync_api import expect
from serving import questionnaire, served, until

from askwise._live.stored_table import answers_table
from askwise.server import create_app

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("respondents") / "answers.sqlite"


@pytest.fixture(scope="module")
def address(store):
    app = FastAPI()
    with served(app) as address:
        settings = {"token": "sesame", "respondent": True, "store": store}
        app.mount("/paged", create_app(questionnaire(), per_round=5, **settings))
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
    until(lambda: stored(store, "ann").get("q3") == "Prefer not to say")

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
    assert ui.question == "Thank you"
    ui.check_accessibility()
    expected = {"q1": 3, "q2": 1, "q3": "Prefer not to say", "order": 2, "age": 99}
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


def test_an_address_without_an_id_gets_one_that_survives_a_reload(ui, store):
    ui.open("")
    ui.page.get_by_label("Prefer not to say").check()
    ui.keys("Enter")
    ui.reload()
    assert ui.text("#progress") == "Question 2 of at most 2"
    assert answers_table(store)["id"].str.startswith("anonymous-").sum() == 1
