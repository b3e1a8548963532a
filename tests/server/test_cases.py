"""POST /v1/case, and the store that keeps each case with an id."""

import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from serving import work_up, work_up_cases

import askwise
from askwise._live.stored_table import answers_table, is_store, read_cases
from askwise.server import create_app

POLICY = {"budget": 130, "rounds": 2}
FIRST = {"ecg": 0.5, "smoker": "no"}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "cases.sqlite"


@pytest.fixture
def client(store):
    app = create_app(work_up(), token="sesame", store=store, **POLICY)
    with TestClient(app, headers={"Authorization": "Bearer sesame"}) as client:
        yield client


def post(client, case, status=200):
    response = client.post("/v1/case", json=case if isinstance(case, dict) else case.to_dict())
    assert response.status_code == status, response.text
    return response.json()


def waiting(id):
    return (
        work_up()
        .case(case_id=id, **POLICY)
        .answer(FIRST)
        .order("troponin", "scan")
        .answer({"troponin": 3000})
    )


def test_the_reply_is_the_case_with_its_advice_and_can_be_sent_back(client):
    case = waiting(None)
    reply = post(client, case)
    assert reply == case.to_dict() | {"advice": case.advice.to_dict()}
    assert post(client, reply) == reply and work_up().case(reply) == case
    assert post(client, reply | {"explain": True})["advice"] == case.explain().to_dict()


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ({"events": [{"answer": {"scan": "dark"}}]}, ["answer", "scan"], "takes a number"),
        ({"events": [{"order": ["scam"]}]}, ["order"], "Did you mean 'scan'"),
        ({"events": [{"buy": ["scan"]}]}, ["events"], "one of the keys"),
        ({"events": [{"start": {"known": 3}}]}, ["known"], "must map"),
        ({"events": {}}, ["events"], "list of events"),
        ({"policy": {"budget": -1}}, ["budget"], "0 or more"),
        ({"policy": {"catalog": {"scan": 0}}}, ["catalog"], "--catalog"),
        ({"policy": {"graph": "edges.csv"}}, ["graph"], "never a path"),
        ({"budget": 5}, ["budget"], 'under "policy"'),
        ({"page": {"items": 3}}, ["items"], "list of names"),
    ],
)
def test_a_mistake_is_located_and_stores_nothing(client, store, body, field, words):
    refusal = post(client, body | {"case_id": "a"}, 422)
    assert refusal["field"] == field and words in refusal["detail"] and answers_table(store).empty


def test_unavailable_and_confirmed_add_to_the_servers_lists():
    client = TestClient(create_app(work_up(), token="", unavailable=["scan"]))
    loose = client.post("/v1/advise", json={"unavailable": ["troponin"]}).json()
    whole = post(client, {"policy": {"unavailable": ["troponin"]}})["advice"]
    assert loose == whole and {offer["item"] for offer in whole["ranking"]} == {"ecg", "smoker", "platelets"}
    far = {"known": FIRST | {"platelets": 250}, "budget": 0}
    assert client.post("/v1/advise", json=far).json()["stop"] == "check"
    assert client.post("/v1/advise", json=far | {"confirmed": ["platelets"]}).json()["stop"] == "budget"


def test_a_colleague_opens_a_case_by_its_id_and_no_stale_request_loses_the_late_result(client):
    first = waiting(17)
    post(client, first)
    [listed] = client.get("/v1/pending").json()
    assert (listed["case_id"], listed["pending"]) == ("17", ["scan"])

    opened = work_up().case(post(client, {"case_id": "17"}))
    late = post(client, opened.answer({"scan": 2.0}))
    assert (
        late["advice"] == first.answer({"scan": 2.0}).advice.to_dict()
        and not client.get("/v1/pending").json()
    )

    assert post(client, first)["events"] == late["events"]
    assert "events that this request lacks" in post(client, first.unavailable("scan"), 409)["detail"]
    assert client.post("/v1/advise", json={"case_id": 17}).status_code == 409
    assert post(client, {"case_id": 17})["advice"] == late["advice"]


def test_of_two_entries_at_once_one_is_kept_and_the_other_is_told(client):
    post(client, waiting("a"))
    entries = [waiting("a").answer({"scan": value}).to_dict() for value in range(4)]
    with ThreadPoolExecutor(4) as pool:
        statuses = [
            reply.status_code for reply in pool.map(lambda case: client.post("/v1/case", json=case), entries)
        ]
    assert sorted(statuses) == [200, 409, 409, 409]
    assert post(client, {"case_id": "a"})["events"] == entries[statuses.index(200)]["events"]


def test_stored_cases_need_the_token(client):
    post(client, waiting("a"))
    del client.headers["Authorization"]
    assert post(client, {"case_id": "a"}, 401) and client.get("/v1/pending").status_code == 401


def test_advise_keeps_the_latest_of_a_case_that_has_an_id(client, store):
    for known in (FIRST, FIRST | {"troponin": 3100}, FIRST | {"troponin": 3200}, FIRST, {}):
        assert client.post("/v1/advise", json={"known": known, "case_id": "a"}).is_success
    client.post("/v1/advise", json={"known": FIRST})
    [row] = answers_table(store).to_dict("records")
    assert (row["id"], row["troponin"], row["order"].split("|")[-1]) == ("a", 3200, "troponin")
    assert post(client, {"case_id": "a"})["advice"]["spent"] == 33


def test_the_store_is_a_table_of_what_the_advice_used(client, store):
    ended = waiting("007").answer({"scan": "Prefer not to say", "packs": 20, "troponin": "3.1 mg/L"})
    for case in (ended, waiting("open"), work_up().case(case_id="never begun")):
        post(client, case)
    assert is_store(store) and not is_store(__file__) and not is_store(store.parent)
    table = read_cases(store)
    assert list(table["case_id"]) == ["007"] and table.attrs["policy"] == POLICY
    assert table["troponin"][0] == pytest.approx(3100) and pd.isna(table["packs"][0])
    replayed = work_up().replay(table, **POLICY)
    assert replayed["p_yes"][0] == pytest.approx(ended.advice.proba["yes"])
    assert list(read_cases(store, ended_only=False)["case_id"]) == ["007", "open"]
    assert list(answers_table(store)["pending"]) == ["", "scan"]


@pytest.mark.slow
def test_the_commands_read_the_store_with_its_outcomes_joined_by_id(client, store, command, tmp_path):
    model, (cases, ill) = work_up(), work_up_cases(40, seed=1)
    for number, row in cases.iterrows():
        case = model.case(case_id=f"{number:03}", **POLICY)
        while items := case.advice.items:
            case = case.answer({item: row[item] for item in items})
        post(client, case)
    model.save(tmp_path / "model")
    outcomes = pd.DataFrame({"id": [f"{number:03}" for number in range(40)], "ill": ill})
    outcomes[::-1].to_csv(tmp_path / "outcomes.csv", index=False)
    joined = [store, "--outcomes", tmp_path / "outcomes.csv"]

    assert command("answers", *joined, "-o", tmp_path / "answers.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "answers.csv", dtype=str)[["id", "ill"]], outcomes)
    for arguments in (
        ["monitor", tmp_path / "model", *joined],
        ["evaluate", tmp_path / "model", *joined, "--budget=130"],
        ["fit", *joined, "--target=ill", "--method=tree", "--no-baseline", "-o", tmp_path / "again"],
    ):
        code, _, error = command(*arguments)
        assert code == 0, error
    assert (
        {"ecg", "troponin"}
        <= set(askwise.load(tmp_path / "again").feature_names_in_)
        <= set(model.feature_names_in_)
    )


def test_a_store_is_read_from_a_folder_that_cannot_be_written(client, store, monkeypatch):
    post(client, waiting("a"))
    assert [file.name for file in store.parent.iterdir()] == [store.name]
    monkeypatch.setattr("os.access", lambda *_: False)
    assert list(answers_table(store)["id"]) == ["a"]


def test_typed_answers_are_read_by_the_models_own_rules(client):
    typed = {"troponin": "4,5 mg/L", "platelets": "250", "smoker": " YES"}
    read = client.post("/v1/read", json={"answers": typed}).json()
    assert read["values"] == {"troponin": 4500, "platelets": 250, "smoker": "yes"}
    assert read["notes"] == {"troponin": "4,5 mg/L is 4500 ng/mL."} and list(read["doubts"]) == ["platelets"]
    for answers in ({"troponin": "4.5 mmol/L"}, {"troponin": [1]}, {"x": 1}):
        refusal = client.post("/v1/read", content=json.dumps({"answers": answers}))
        assert (refusal.status_code, refusal.json()["field"]) == (422, ["answers", *answers])
