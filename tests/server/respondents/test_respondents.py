"""Interviews that the server conducts, their database, and `askwise answers`."""

import asyncio
import json
import re
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from problems import clinic
from serving import questionnaire, ward_model

import askwise
from askwise._live import store as storage
from askwise._live.stored_table import answers_table
from askwise.server import create_app
from askwise.server.scheduling import Writer

LABELS = ["Never", "Sometimes", "Often"]
FIRST_VERSION = Path(__file__).parents[2] / "saved" / "answers-1.sqlite"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "answers.sqlite"


def serve(store, model=None, **options):
    return TestClient(create_app(model or questionnaire(), token="", respondent=True, store=store, **options))


class Person:
    def __init__(self, client, id, seed=0):
        self.client = client
        self.identity = {"id": id, "key": f"the secret of number {seed}"}
        rng = np.random.default_rng(seed)
        self.truth = {name: str(rng.choice(LABELS)) for name in ("q1", "q2", "q3", "order")}
        self.truth["age"] = int(rng.integers(30, 50))
        self.given = {}

    def post(self, **turn):
        return self.client.post("/v1/interview", json=self.identity | turn)

    def turn(self, **turn):
        response = self.post(**turn)
        assert response.status_code == 200, response.text
        return response.json()

    def complete(self, page):
        answers = {name: self.truth[name] for name in columns_on(page)}
        self.given |= answers
        return self.turn(page=page["page"], answers=answers, done=True)

    def finish(self):
        pages = [self.turn()]
        while not pages[-1]["finished"]:
            pages.append(self.complete(pages[-1]))
        return pages


def columns_on(page):
    return [column["name"] for question in page["questions"] for column in question["columns"]]


def coded(answers):
    return {name: LABELS.index(value) + 1 if value in LABELS else value for name, value in answers.items()}


@pytest.mark.parametrize("policy", [{"budget": 22}, {"per_round": 2}, {"rounds": 1, "per_round": 3}])
def test_the_pages_follow_the_policy_and_the_table_has_its_scores(store, policy):
    person = Person(serve(store, **policy), "a")
    pages = person.finish()
    known = {}
    for done, page in enumerate(pages):
        advice = questionnaire().advise(known, round=done, **policy)
        assert columns_on(page) == advice.items and page["answered"] == len(known)
        assert page["at_most"] == len(person.given)
        known |= {name: person.truth[name] for name in advice.items}
    assert len(columns_on(pages[0])) == policy.get("per_round", 1)

    [row] = answers_table(store).to_dict("records")
    assert row["_order"] == "|".join(person.given) and row["stop"] == advice.stop
    assert {name: row[name] for name in person.truth if not pd.isna(row[name])} == coded(person.given)
    for target in ("sleep", "worry"):
        assert (row[f"prediction_{target}"], row[f"std_{target}"]) == (
            advice.prediction[target],
            advice.std[target],
        )
    times = [row["started"], *(row[f"time_{name}"] for name in person.given), row["finished"]]
    assert times == sorted(times)


@pytest.mark.parametrize(
    "policy", [{"budget": 24}, {"budget": 24, "per_round": 2}, {"budget": 0, "audit": 1}]
)
def test_conditions_fees_and_the_audit_are_those_of_replay(store, policy):
    case = clinic(1, seed=3)[0].assign(smoker=False)
    person = Person(serve(store, ward_model(), **policy), "a")
    person.truth = json.loads(case.iloc[0].to_json())
    pages = person.finish()
    [row] = answers_table(store).to_dict("records")
    replayed = ward_model().replay(case, **policy).iloc[0]
    assert row["order"] == replayed["items"].replace("blood_draw|", "") and "pain" not in person.given
    assert (row["p_yes"], row["stop"]) == (pytest.approx(replayed["p_yes"]), replayed["stop"])
    assert all(page["at_most"] >= pages[-1]["answered"] for page in pages)


def test_no_route_sends_a_prediction_or_a_price_and_no_request_sets_the_policy(store):
    client = serve(store, budget=22)
    person = Person(client, "a")
    for option in ({"budget": 1}, {"per_round": 5}, {"explain": True}, {"bought": ["q1"]}):
        assert person.post(**option).status_code == 422
    sent = [json.dumps(person.finish())]
    paths = {route.path for route in client.app.routes if not route.path.startswith("/static")}
    assert paths == {"/", "/v1/interview", "/healthz", "/openapi.json", "/metrics"}
    sent += [client.get(path).text for path in paths - {"/metrics"}]
    assert not re.search(r"predict|proba|std|cost|spent|budget|\bgain|7\.25|21\.75", "".join(sent))


def test_another_key_can_neither_read_nor_change_the_answers(store):
    client = serve(store)
    scanner, owner, stranger = (Person(client, "a", seed) for seed in range(3))
    scanner.turn()  # Opening the link claims nothing.
    page = owner.complete(owner.turn())
    before = answers_table(store)
    for turn in ({}, {"page": 1, "answers": {}}, {"page": 2, "answers": {columns_on(page)[0]: None}}):
        for other in (stranger, scanner):
            refusal = other.post(**turn)
            assert refusal.status_code == 403 and set(refusal.json()) == {"detail", "field"}
    assert answers_table(store).equals(before) and owner.turn() == page
    assert owner.identity["key"].encode() not in store.read_bytes()


def test_an_interview_resumes_on_a_new_server_with_half_a_page_answered(store):
    person = Person(serve(store, per_round=2), "a")
    page = person.complete(person.turn())
    half = {columns_on(page)[0]: "Prefer not to say"}
    person.turn(page=2, answers=half)
    person.client = serve(store, per_round=2)
    assert person.turn() == page | {"answers": half}
    assert "give an answer" in person.post(page=2, done=True).json()["detail"]


def test_a_page_that_is_sent_twice_counts_once(store):
    person = Person(serve(store), "a")
    first = person.turn()
    assert person.complete(first) == person.complete(first) == person.turn()
    assert person.turn()["answered"] == 1


def test_a_wrong_answer_is_refused_and_changes_nothing(store):
    person = Person(serve(store, per_round=5), "a")
    page = person.turn()
    for answers, field in [
        ({"q1": "Often", "age": 121}, ["answers", "age"]),
        ({"q1": "Oftn"}, ["answers", "q1"]),
        ({"sleep": 1}, ["answers", "sleep"]),
        ({"age": [1]}, ["answers"]),
    ]:
        refusal = person.post(page=1, answers=answers)
        assert (refusal.status_code, refusal.json()["field"]) == (422, field)
    assert person.post(key="short").json()["field"] == ["key"]
    assert person.turn() == page


def test_declining_is_billed_and_is_no_evidence(store):
    person = Person(serve(store, budget=15), "a")
    person.truth = dict.fromkeys(person.truth, "Prefer not to say")
    person.finish()
    [row] = answers_table(store).to_dict("records")
    assert len(person.given) == 2 and all(pd.isna(row[name]) for name in person.given)
    assert set(row["declined"].split("|")) == set(person.given)
    assert row["prediction_sleep"] == pytest.approx(questionnaire().advise().prediction["sleep"], abs=1)


@pytest.mark.slow
def test_many_respondents_on_two_servers_lose_no_answer(store):
    with serve(store, per_round=2) as one, serve(store, per_round=2) as other:
        people = [Person([one, other][number % 2], f"r{number}", number) for number in range(30)]
        with ThreadPoolExecutor(len(people)) as pool:
            list(pool.map(Person.finish, people))
    table = answers_table(store).set_index("id")
    assert len(table) == len(people)
    for person in people:
        assert table.loc[person.identity["id"], list(person.truth)].to_dict() == coded(person.truth)


def test_work_that_shares_a_commit_fails_alone_and_is_not_confirmed_if_the_commit_fails(store):
    database = storage.Store.for_writing(store, questionnaire().fitted_)
    writer = Writer(database)

    def saving(id, error=None):
        def work(transaction):
            transaction.save(storage.StoredCase(id))
            if error:
                raise error
            return id

        return work

    async def together(*works):
        held, queued = threading.Event(), threading.Event()
        first = asyncio.ensure_future(writer.run(lambda _: held.set() or queued.wait(60)))
        await asyncio.to_thread(held.wait, 60)
        results = asyncio.gather(*map(writer.run, works), return_exceptions=True)
        await asyncio.sleep(0)
        queued.set()
        await first
        return await results

    refusal, full = ValueError(), sqlite3.OperationalError("database or disk is full")
    assert asyncio.run(together(saving("a"), saving("b", refusal), saving("c"))) == ["a", refusal, "c"]
    assert asyncio.run(together(saving("d"), saving("e", full))) == [full, full]
    with database.transaction() as transaction:
        assert [case.id for case in transaction.cases()] == ["a", "c"]


def test_the_command_writes_a_table_that_is_safe_in_a_spreadsheet(command, store, tmp_path):
    client, output = serve(store), tmp_path / "answers.csv"
    assert command("answers", store, "-o", output)[0] == 0 and pd.read_csv(output).empty
    Person(client, "=1+1").finish()
    early = Person(client, "left early")
    early.complete(early.turn())
    Person(client, "only opened the page").turn()
    before = store.read_bytes()
    code, _, message = command("answers", store, "-o", output)
    assert code == 0 and "2, of whom 1 finished" in message
    assert list(pd.read_csv(output)["id"]) == ["'=1+1", "left early"]
    for arguments, words in [
        ([store, "-o", store], "also an input"),
        ([output, "-o", tmp_path / "other.csv"], "not a database"),
        ([tmp_path / "absent", "-o", output], "No such file"),
    ]:
        code, _, message = command("answers", *arguments)
        assert code == 2 and words in message
    assert store.read_bytes() == before and not (tmp_path / "absent").exists()


def test_a_choice_is_kept_in_one_spelling_and_an_empty_answer_is_none(store):
    person = Person(serve(store, per_round=5), "a")
    person.turn()
    page = person.turn(page=1, answers={"q1": 3, "q2": " never", "q3": "2", "age": ""})
    assert page["answers"] == {"q1": "Often", "q2": "Never", "q3": "Sometimes"}


def test_a_class_target_gives_the_columns_of_replay(store, fitted):
    model = fitted("tree")
    person = Person(serve(store, model, budget=0), "a")
    person.finish()
    replayed = model.replay([dict.fromkeys(clinic(1)[0]) | person.given], budget=0)
    names = ["prediction", "p_no", "p_yes"]
    assert answers_table(store)[names].iloc[0].to_dict() == pytest.approx(replayed[names].iloc[0].to_dict())


def test_a_file_of_the_first_version_is_read_and_migrated_whole(store):
    shutil.copy(FIRST_VERSION, store)
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute(
            """INSERT INTO answers VALUES ('halfway', 'order', '"Often"', 2, '2026-12-27T11:13:00+00:00')"""
        )
        respondents = pd.read_sql("SELECT * FROM respondents", connection, index_col="id")
        times = pd.read_sql("SELECT * FROM answers", connection).set_index(["respondent", "name"])["time"]
    before = answers_table(store).set_index("id")
    truth = Person(None, "finished").truth
    assert before.loc["finished", list(truth)].to_dict() == coded(truth)
    assert all(before.loc[id, f"time_{name}"] == time for (id, name), time in times.items())
    for id, old in respondents.iterrows():
        kept = old[["model", "started", "finished", "stop"]].dropna().to_dict() | json.loads(old["scores"])
        assert before.loc[id, list(kept)].to_dict() == kept
        assert before.loc[id, "_order"].split("|") == json.loads(old["bought"])

    client = serve(store)
    pd.testing.assert_frame_equal(answers_table(store).set_index("id"), before)
    assert (
        Person(client, "halfway", seed=2).post().status_code == 403
        and Person(client, "finished").turn()["finished"]
    )
    resumed = Person(client, "halfway", seed=1).finish()
    assert (resumed[0]["page"], resumed[0]["answered"], resumed[0]["answers"]) == (2, 1, {"order": "Often"})
    assert resumed[-1]["answered"] == 5 and answers_table(store).set_index("id").loc["halfway", "age"] == 30

    with closing(sqlite3.connect(store)) as connection:
        connection.execute(f"PRAGMA user_version = {storage.VERSION + 1}")
    with pytest.raises(askwise.AskwiseError, match="newer askwise"):
        serve(store)


def test_a_mistake_in_setting_up_is_told_at_once(store, fitted, tmp_path):
    Person(serve(store), "a").finish()
    (tmp_path / "fr.json").write_text('{"language": "fr", "next": "Suivant"}')
    (tmp_path / "slip.json").write_text('{"language": "de", "nxt": "Los"}')
    foreign = tmp_path / "foreign.sqlite"
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for options, words in [
        ({"store": store, "model": fitted("tree")}, "new file for this model"),
        ({"store": foreign}, "another program's database"),
        ({"store": tmp_path / "absent" / "answers.sqlite"}, "No such file"),
        ({"store": store, "finish_url": "javascript:alert(1)"}, "https://"),
        ({"store": store, "ids": tmp_path / "absent.txt"}, "one id on each line"),
        ({"store": store, "words": tmp_path / "fr.json"}, "lacks the words for 'title'"),
        ({"store": store, "words": tmp_path / "slip.json"}, "Did you mean 'next'"),
        ({"store": store, "words": "xx"}, "'de', 'en', 'es'"),
    ]:
        with pytest.raises(askwise.AskwiseError, match=words):
            serve(**options)
    with pytest.raises(askwise.AskwiseError, match="Add --respondent"):
        create_app(questionnaire(), words="de")


def test_a_reader_that_holds_a_transaction_open_does_not_block_an_answer(store, monkeypatch):
    monkeypatch.setattr(storage, "_WAIT_SECONDS", 0.1)
    person = Person(serve(store), "a")
    with closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM cases").fetchall()
        assert person.finish()[-1]["finished"] and len(answers_table(store)) == 1


def test_other_answers_to_a_closed_page_are_not_said_to_be_saved(store):
    person = Person(serve(store), "a")
    first = person.turn()
    person.complete(first)
    stale = person.post(page=1, answers=dict.fromkeys(columns_on(first), "Prefer not to say"), done=True)
    assert stale.status_code == 409 and not answers_table(store)["declined"][0]


@pytest.mark.parametrize(
    ("options", "id", "parameters", "is_admitted"),
    [
        ({}, "anonymous-1", {"utm_id": "7", "fbclid": "x", "site": "north"}, True),
        ({}, "anonymous-1", {"PROLIFIC_PID": "5f3"}, False),
        ({}, "anonymous-1", {"workerId": "A1"}, False),
        ({}, "anonymous-1", {"id": ""}, False),
        ({}, "a", {"STUDY_ID": "{{%STUDY_ID%}}"}, False),
        *(({}, id, {}, False) for id in ["{{%PROLIFIC_PID%}}", "${e://Field/id}", "[%rid%]", "<ID>", "%ID%"]),
        ({"id_parameter": "PROLIFIC_PID"}, "anonymous-1", {}, False),
        ({"id_parameter": "PROLIFIC_PID"}, "5f3", {"STUDY_ID": "9"}, True),
        ({"ids": ["a", "b"]}, "b", {}, True),
        ({"ids": ["a", "b"]}, "c", {}, False),
        ({"ids": ["a", "b"]}, "anonymous-1", {}, False),
    ],
)
def test_a_link_is_admitted_only_with_a_real_id_or_plainly_none(store, options, id, parameters, is_admitted):
    response = Person(serve(store, **options), id).post(parameters=parameters)
    assert response.status_code == (200 if is_admitted else 403)


def test_each_shipped_language_has_every_word_and_its_placeholders():
    folder = Path(askwise.server.__file__).parent / "respondents" / "languages"
    shapes = [
        {key: sorted(re.findall(r"\{\w+\}", text)) for key, text in json.loads(file.read_bytes()).items()}
        for file in folder.iterdir()
    ]
    assert len(shapes) == 3 and all(shape == shapes[0] for shape in shapes)
