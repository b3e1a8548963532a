import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import hypothesis
import numpy as np
import pandas as pd
import pytest
import schemathesis
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pictures import spotted
from problems import CLINIC_PRICES, answers, clinic
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance
from serving import metrics_in, questionnaire, served, time_steps

import askwise
from askwise._live import advising
from askwise._live import case as live
from askwise._store.fitted import Certificate
from askwise._utils import limits
from askwise.policy.cutoffs import Cutoffs
from askwise.server import create_app, scheduling
from askwise.server.service import Service


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("ASKWISE_TOKEN", raising=False)


@pytest.fixture(scope="module")
def model(fitted):
    return fitted("panel")


@pytest.fixture
def client(model):
    with TestClient(create_app(model)) as client:
        yield client


def advice(client, **request):
    response = client.post("/v1/advise", json=request)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.slow
@pytest.mark.parametrize("numeric", [False, True])
def test_each_step_is_the_advice_of_python(fitted, numeric):
    model, row = fitted("mixture", numeric), json.loads(clinic(1, seed=5)[0].iloc[0].to_json())
    client = TestClient(create_app(model, budget=30))
    case = {"known": {"smoker": True}, "free": ["smoker"], "unavailable": ["sugar"], "bought": []}
    while True:
        step = advice(client, **case, explain=True)
        assert step == model.advise(**case, explain=True, budget=30).to_dict()
        if step["stop"]:
            break
        case["known"] |= answers(row, step["columns"])
        case["bought"].append(step["item"])
    assert step["stop"] == "budget" and 0 < step["spent"] <= 30


@pytest.mark.parametrize(
    "options",
    [
        {"rule_in": 0.55, "known": {"age": 75}},
        {"mean_cost": 0},
        {"min_gain": 9},
        {"order": "random", "seed": 7},
        {"error_costs": {"yes": {"no": 500}, "no": {"yes": 1}}},
        {"graph": [["disease", "pain"], ["pain", "smoker"]], "known": {"age": 60, "pain": "dull"}},
    ],
)
def test_a_request_takes_the_policy_options(client, model, options):
    request = {"known": {"age": 60}} | options
    assert advice(client, **request) == model.advise(**request).to_dict()
    assert advice(client, **request) != advice(client, known=request["known"])


@pytest.mark.parametrize(
    ("asked", "holds"), [({}, 1), ({"budget": None}, 1), ({"budget": 999}, 1), ({"budget": 0.5}, 0.5)]
)
@pytest.mark.parametrize("others", [{}, {"confidence": 1}])
def test_a_request_can_tighten_the_budget_and_cannot_lift_it(model, asked, holds, others):
    client = TestClient(create_app(model, budget=1))
    for known in ({"age": 60}, {"age": 60, "pain": "dull"}):
        expected = model.advise(known, budget=holds).to_dict()
        assert advice(client, known=known, **asked, **others) == expected
    assert expected["stop"] == "budget"


def test_a_calibrated_budget_holds_and_a_changed_policy_voids_the_guarantee(model):
    certified = askwise.Classifier()
    options = model.fitted_.policy({"budget": 1}).to_options()
    certified.fitted_ = replace(model.fitted_, certificate=Certificate(options, Cutoffs(), "A promise."))
    client, known = TestClient(create_app(certified)), {"age": 60, "pain": "dull"}
    lifted = advice(client, known=known, budget=999)
    assert (lifted["stop"], lifted["guarantee"]) == ("budget", "A promise.")
    assert "no longer applies" in advice(client, known=known, budget=0.5)["guarantee"]
    with pytest.warns(askwise.AskwiseWarning, match="no longer applies"):
        client = TestClient(create_app(certified, catalog=CLINIC_PRICES.assign(cost=3)))
    assert "no longer applies" in advice(client, seed=1)["guarantee"]
    assert "no longer applies" in client.get("/v1/model").json()["guarantee"]["sentence"]


def test_the_servers_files_are_read_once_and_hold_for_every_request(model, tmp_path):
    prices = CLINIC_PRICES.assign(cost=2 * CLINIC_PRICES.cost)
    edges = pd.DataFrame({"parent": ["disease", "pain"], "child": ["pain", "smoker"]})
    paths = {name: tmp_path / name for name in ("prices.csv", "edges.csv", "model.askwise")}
    prices.to_csv(paths["prices.csv"], index=False)
    edges.to_csv(paths["edges.csv"], index=False)
    model.save(paths["model.askwise"])
    app = create_app(paths["model.askwise"], catalog=paths["prices.csv"], graph=paths["edges.csv"], budget=9)
    for path in paths.values():
        path.unlink()
    client, known = TestClient(app), {"age": 60, "pain": "dull"}
    expected = model.advise(known, catalog=prices, graph=edges, budget=9, confidence=0.99).to_dict()
    assert advice(client, known=known, confidence=0.99) == expected
    described = client.get("/v1/model").json()
    assert described["policy"]["budget"] == 9
    assert {item["item"]: item["cost"] for item in described["items"]}["biopsy"] == 80


@pytest.mark.slow
def test_a_time_step_tried_in_vain_takes_the_earlier_ones_with_it():
    client = TestClient(create_app(time_steps()))
    assert [offer["item"] for offer in advice(client, tried=["t7"])["ranking"]] == ["t8"]
    assert len(advice(client, unavailable=["t7"])["ranking"]) == 7


@pytest.mark.slow
def test_an_image_model_takes_patches():
    images, labels = spotted(60)
    model = askwise.Classifier(method="tree", patch=8, baseline=False).fit(images, labels)
    client = TestClient(create_app(model))
    item = advice(client)["item"]
    patch = images[0][model.box(item)]
    assert advice(client, known={item: patch.tolist()}) == model.advise({item: patch}).to_dict()
    for wrong in ("text", [[1, 2], [3]], {}, [], 10**400):
        response = client.post("/v1/advise", json={"known": {item: wrong}})
        assert (response.status_code, response.json()["field"]) == (422, ["known", item])
    assert (
        client.get("/openapi.json").json()["components"]["schemas"]["Known"]["properties"][item]["maxItems"]
        == 8
    )


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ('{"known": {"agee": 1}}', ["known", "agee"], "Did you mean 'age'"),
        ('{"known": {"age": "old"}}', ["known", "age"], "takes a number"),
        ('{"known": {"age": [1]}}', ["known", "age"], "one value"),
        ('{"known": {"age": NaN}}', ["known", "age"], "null"),
        ('{"known": {"age": 1e999}}', ["known", "age"], "infinity"),
        ('{"known": {"pain": "sharpp"}}', ["known", "pain"], "Did you mean 'sharp'"),
        ('{"known": [1]}', ["known"], "object"),
        ('{"bought": ["biopsi"]}', ["bought"], "Did you mean 'biopsy'"),
        ('{"bought": {"age": 1}}', ["bought"], "list of names"),
        ('{"unavailable": [["age"]]}', ["unavailable"], "list of names"),
        ('{"tried": ["x"]}', ["tried"], "not an item"),
        ('{"free": ["x"]}', ["free"], "no column"),
        ('{"explain": "no"}', ["explain"], "true or false"),
        ('{"budget": -1}', ["budget"], "0 or more"),
        ('{"budget": NaN}', ["budget"], "0 or more"),
        ('{"budget": "5"}', ["budget"], "0 or more"),
        ('{"confidence": 95}', ["confidence"], "0 to 1"),
        ('{"max_std": 1}', ["max_std"], "Use confidence"),
        ('{"order": {}}', ["order"], "no order"),
        ('{"error_costs": "costs.json"}', ["error_costs"], "numbers"),
        ('{"graph": "edges.csv"}', ["graph"], "never a path"),
        ('{"graph": [["age", "pain"], ["pain", "age"]]}', ["graph"], "cycle"),
        ('{"catalog": {"age": 0}}', ["catalog"], "--catalog"),
        ('{"rounds": 0}', ["rounds"], "1 or more"),
        ('{"round": 1.5}', ["round"], "whole number"),
        ('{"case_id": [1]}', ["case_id"], "text"),
        ('{"rule_out": 0.6, "rule_in": 0.4}', ["rule_out"], "must be below"),
        ('{"rule_out": 0.1, "positive": "maybe"}', ["positive"], "'yes'"),
        ('{"order": "thompson"}', ["order"], "time steps"),
        ('{"budgt": 5}', ["budgt"], "Did you mean 'budget'"),
        ("[]", [], "JSON object"),
    ],
)
def test_a_mistake_is_located(client, body, field, words):
    response = client.post("/v1/advise", content=body)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert words in response.json()["detail"]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'{"\\ud800": 1}', b"[" * 9999], ids=range(5))
def test_a_body_that_is_not_json_is_refused(client, body):
    assert client.post("/v1/advise", content=body).status_code == 400


def test_the_largest_numbers_get_a_finite_answer(client):
    step = advice(client, known={"age": limits.MAGNITUDE, "hdl": -limits.MAGNITUDE}, explain=True)
    assert sum(step["proba"].values()) == pytest.approx(1)
    assert all(isinstance(offer["score"], float) for offer in step["ranking"])


def test_the_size_limit_holds_with_and_without_a_declared_length(client):
    full = b"{}".ljust(limits.REQUEST_BYTES)
    assert client.post("/v1/advise", content=full).status_code == 200
    assert client.post("/v1/advise", content=full + b" ").status_code == 413
    assert client.post("/v1/advise", content=iter([full, b" "])).status_code == 413


def test_the_token_protects_all_that_tells_of_the_model(model, monkeypatch):
    monkeypatch.setenv("ASKWISE_TOKEN", "sesame\n")
    client = TestClient(create_app(model))
    for method, path in [
        ("POST", "/v1/advise"),
        ("POST", "/v1/case"),
        ("GET", "/v1/model"),
        ("GET", "/openapi.json"),
        ("GET", "/metrics"),
    ]:
        for header in ("", "sesame", "Bearer ", "Bearer sesam", "Basic sesame", "Bearer s\xe9"):
            refusal = client.request(method, path, json={}, headers={"Authorization": header.encode()})
            assert (refusal.status_code, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert client.request(method, path, json={}, headers={"Authorization": "bearer sesame"}).is_success
    for path in ("/", "/healthz"):
        assert client.get(path).is_success and "cholesterol" not in client.get(path).text
    assert TestClient(create_app(model, token="")).get("/v1/model").is_success
    with pytest.raises(askwise.AskwiseError, match="ASCII"):
        create_app(model, token="s\xe9same")


def test_a_failure_is_logged_without_the_case(client, monkeypatch, caplog):
    def failing(cases, _):
        raise KeyError(cases[0].state.values.tolist())

    monkeypatch.setattr(live, "advise_together", failing)
    response = client.post("/v1/advise", json={"known": {"age": 987654}})
    assert response.status_code == 500
    assert "KeyError" in caplog.text and "failing" in caplog.text
    assert "987654" not in caplog.text + response.text


@pytest.mark.slow
def test_quick_steps_stay_on_the_loop_and_slow_ones_let_the_health_check_through(model, monkeypatch):
    ready, threads, entered, release = model.advise(), [], threading.Event(), threading.Event()

    def step(_, requests):
        known = requests[0].get("known")
        threads.append(threading.current_thread().name)
        start = time.thread_time()
        while known == {"slow": 1} and time.thread_time() < start + 0.03:
            pass
        if known == {"stuck": 1}:
            entered.set()
            release.wait(60)
        return [(None, ready)]

    monkeypatch.setattr(Service, "advise", step)
    with served(create_app(model)) as address, httpx.Client(base_url=address, timeout=30) as client:
        for _ in range(50):
            advice(client)
        assert any(not name.startswith("askwise") for name in threads)
        advice(client, known={"slow": 1})
        with ThreadPoolExecutor() as pool:
            stuck = pool.submit(advice, client, known={"stuck": 1})
            try:
                assert entered.wait(60) and client.get("/healthz").is_success and not stuck.done()
            finally:
                release.set()


def at_once(app, requests, monkeypatch):
    """The responses to `requests` that arrive together, and the number of cases in each step."""
    sizes, step = [], advising.Step
    monkeypatch.setattr(scheduling, "_QUICK_SECONDS", 1e9)
    monkeypatch.setattr(advising, "Step", lambda *given: sizes.append(len(given[1])) or step(*given))

    async def send():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://127.0.0.1"
        ) as client:
            return await asyncio.gather(*(client.post("/v1/advise", json=request) for request in requests))

    return asyncio.run(send()), sizes


@pytest.mark.slow
@pytest.mark.parametrize("numeric", [False, True])
def test_requests_that_share_a_step_get_the_advice_that_each_would_get_alone(
    fitted, method, numeric, monkeypatch
):
    model, rng = fitted(method, numeric), np.random.default_rng(0)
    extras = [{}, {"budget": 8}, {"unavailable": ["pain"]}, {"free": ["age"], "explain": True}]
    extras += [{"bought": ["blood_draw"]}, {"order": "random", "seed": 3}]
    count = len(extras) if method in ("acflow", "eddi") else 40
    requests = [
        {"known": {name: value for name, value in row.items() if rng.random() < 0.3}}
        | extras[n % len(extras)]
        for n, row in enumerate(json.loads(clinic(count, seed=3)[0].to_json(orient="records")))
    ]
    alone = [model.advise(**request).to_dict() for request in requests]
    responses, sizes = at_once(create_app(model), requests, monkeypatch)
    assert [response.json() for response in responses] == alone
    assert sum(sizes) == len(requests)
    assert max(sizes) == 1 if method in ("acflow", "eddi") else max(sizes) > 10


def test_a_bad_request_among_many_fails_alone(model, monkeypatch):
    requests = [{"known": {"age": age}} for age in (40, 50, "old", 60, 70, 80)]
    responses, _ = at_once(create_app(model), requests, monkeypatch)
    assert responses.pop(2).json()["field"] == ["known", "age"] and requests.pop(2)
    assert [response.json() for response in responses] == [
        model.advise(**each).to_dict() for each in requests
    ]


def test_concurrent_cases_do_not_mix(model):
    client, ages = TestClient(create_app(model)), range(40, 70)
    with ThreadPoolExecutor(8) as pool:
        steps = list(pool.map(lambda age: advice(client, known={"age": age}), ages))
    assert steps == [model.advise({"age": age}).to_dict() for age in ages]


def test_the_app_works_under_a_prefix(model):
    outer = FastAPI()
    outer.mount("/triage", create_app(model))
    client = TestClient(outer)
    assert client.post("/triage/v1/advise", json={}).json() == model.advise().to_dict()
    assert client.get("/triage/openapi.json").json()["servers"] == [{"url": "/triage"}]
    assert client.get("/triage").url.path == "/triage/"


def test_a_mistake_in_setting_up_is_told_at_once(model):
    with pytest.raises(askwise.AskwiseError, match="fitted"):
        create_app(askwise.Classifier())
    with pytest.raises(askwise.AskwiseError, match="budget"):
        create_app(model, budgt=3)


def test_the_description_is_made_from_the_models_columns(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    known = schemas["Known"]["properties"]
    assert list(known) == list(clinic(1)[0].columns)
    assert (known["age"]["title"], known["age"]["type"]) == ("Age in years", ["number", "null"])
    assert set(known["pain"]["enum"]) == {"none", "dull", "sharp", None}
    assert "confidence" in schemas["Case"]["properties"] and "max_std" not in schemas["Case"]["properties"]


@pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")
@pytest.mark.slow
@pytest.mark.parametrize("target", ["class", "number", "several"])
def test_generated_requests_get_only_the_described_answers(fitted, target):
    model = questionnaire() if target == "several" else fitted("panel", target == "number")
    app, statuses = create_app(model), set()
    schema = schemathesis.openapi.from_asgi("/openapi.json", app)
    schema.validate()
    operations = [schema[path]["POST"] for path in ("/v1/advise", "/v1/case")]
    modes = [
        each.as_strategy(generation_mode=mode) for each in operations for mode in schemathesis.GenerationMode
    ]

    @hypothesis.settings(
        max_examples=50,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(hypothesis.strategies.one_of(modes))
    def check(case):
        checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
        statuses.add(case.call_and_validate(checks=checks).status_code)

    check()
    assert {200, 422} <= statuses
    schema["/v1/model"]["GET"].Case().call_and_validate(checks=[response_schema_conformance])


def test_rounds_and_zones_are_the_advice_of_python(model):
    client = TestClient(create_app(model, rounds=2, per_round=2))
    row = json.loads(clinic(1, seed=5)[0].iloc[0].to_json())
    columns_of = {item["item"]: item["columns"] for item in client.get("/v1/model").json()["items"]}
    case = {"known": {}, "bought": [], "round": 0, "rule_out": 0.001, "rule_in": 0.9999, "positive": "yes"}
    sizes = []
    while True:
        step = advice(client, **case)
        assert step == model.advise(**case, rounds=2, per_round=2).to_dict()
        if step["stop"]:
            break
        sizes.append(len(step["items"]))
        case["known"] |= {column: row[column] for item in step["items"] for column in columns_of[item]}
        case["bought"] += step["fees"] + step["items"]
        case["round"] = step["next_round"]
    assert (step["stop"], step["zone"], case["round"], max(sizes)) == ("rounds", "undecided", 2, 2)


def test_the_audit_goes_by_the_case_id_and_no_request_can_use_it_to_lift_the_budget(model):
    client = TestClient(create_app(model, budget=0, audit=0.5))
    known = {"age": 60}
    steps = [advice(client, known=known, case_id=number) for number in range(8)]
    expected = [model.advise(known, budget=0, audit=0.5, case_id=number) for number in range(8)]
    assert steps == [step.to_dict() for step in expected]
    assert {(step["audited"], step["stop"]) for step in steps} == {(True, None), (False, "budget")}
    assert client.post("/v1/advise", json={}).json()["field"] == ["case_id"]
    assert client.post("/v1/advise", json={"audit": 1}).json()["field"] == ["audit"]
    assert advice(client, known=known, audit=0)["stop"] == "budget"
    assert advice(TestClient(create_app(model, min_gain=9)), known=known, audit=1)["audited"]


def test_several_targets_are_objects_by_target_and_the_codebook_holds():
    client = TestClient(create_app(questionnaire()))
    step = advice(client, known={"q1": 3, "q2": "Prefer not to say"})
    assert step == questionnaire().advise({"q1": "Often", "q2": "Prefer not to say"}).to_dict()
    assert list(step["prediction"]) == list(step["std"]) == ["sleep", "worry"] and step["spent"] == 14.5
    assert client.post("/v1/advise", json={"known": {"age": 121}}).json()["field"] == ["known", "age"]
    known = client.get("/openapi.json").json()["components"]["schemas"]["Known"]["properties"]
    assert (known["age"]["title"], known["age"]["maximum"]) == ("How old are you?", 120)
    assert known["q1"]["enum"] == ["Never", "Sometimes", "Often", 1, 2, 3, None]


def test_every_reply_names_the_model(client, model):
    model_id = model.info()["id"]
    assert client.get("/v1/model").json()["id"] == advice(client)["model_id"] == model_id
    replies = [client.get(path) for path in ("/v1/model", "/healthz", "/openapi.json", "/metrics")]
    replies += [client.post("/v1/advise", content=body) for body in ("{}", "{", "[]")]
    assert {reply.headers["Askwise-Model"] for reply in replies} == {model_id}


def test_the_metrics_count_requests_and_steps_and_hold_nothing_of_a_case(client, model):
    advice(client, known={"age": 987654, "pain": "dull"}, case_id="patient-987654")
    advice(client, known={"age": 60}, budget=0)
    client.post("/v1/advise", json={"known": {"pain": "987654"}})
    client.get("/987654")
    text = client.get("/metrics").text
    counts = metrics_in(text)
    assert counts["askwise_requests_total", "/v1/advise", "200"] == 2
    assert counts["askwise_requests_total", "/v1/advise", "422"] == 1
    assert counts["askwise_request_seconds_count", "/v1/advise"] == 3
    assert counts["askwise_steps_total", "none"] == counts["askwise_steps_total", "budget"] == 1
    assert counts["askwise_model_info", model.info()["id"]] == 1
    assert not any("987654" in label or "dull" in label for key in counts for label in key)


def test_only_the_allowed_origins_pass_a_preflight_request_which_needs_no_token(model):
    client = TestClient(create_app(model, token="sesame", allow_origin=["HTTPS://Survey.example.org:443/"]))
    allowed = "https://survey.example.org"

    def preflight(origin):
        wanted = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        return client.options("/v1/advise", headers={"Origin": origin} | wanted)

    assert preflight(allowed).status_code == 200
    assert preflight(allowed).headers["Access-Control-Allow-Origin"] == allowed
    assert "Access-Control-Allow-Origin" not in preflight("https://other.example.org").headers
    refusal = client.post("/v1/advise", json={}, headers={"Origin": allowed})
    assert (refusal.status_code, refusal.headers["Access-Control-Allow-Origin"]) == (401, allowed)
    with pytest.raises(askwise.AskwiseError, match="not an origin"):
        create_app(model, allow_origin="survey.example.org/form")


def test_a_body_with_more_values_or_text_than_a_case_can_hold_is_refused(client):
    refusal = client.post("/v1/advise", json={"bought": ["age"] * 500_000})
    assert refusal.status_code == 413 and "values" in refusal.json()["detail"]
    long = "1" * 10**6
    for request, field in [
        ({"known": {"age": "1" * 30_000}}, ["known", "age"]),
        ({"known": {"hdl": 1, "age": long}}, ["known", "age"]),
        ({"known": {long: 1}}, ["known", long[:1000]]),
        ({"graph": [["age".center(100), "pain"]] * 2000}, ["graph"]),
    ]:
        refusal = client.post("/v1/advise", json=request)
        assert refusal.json()["field"] == field and "characters" in refusal.json()["detail"]
