"""`askwise serve`, as a process on loopback."""

import io
import json
import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import numpy as np
import pytest
import uvicorn
from problems import CLINIC_PRICES, clinic
from serving import metrics_in, until

import askwise
from askwise._utils import limits


@pytest.fixture(scope="module")
def model_file(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "model.askwise"
    fitted("tree").save(path)
    return path


@pytest.fixture
def started(monkeypatch):
    """The settings with which uvicorn would have started. The environment is a copy, with no token."""
    calls = []
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "ASKWISE_TOKEN"})
    monkeypatch.setattr(uvicorn, "run", lambda _, **settings: calls.append(settings))
    return calls


def begun(port, length):
    """A connection on which a request has got as far as its body, and the server's first answer."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    head = f"Host: x\r\nAuthorization: Bearer sesame\r\nExpect: 100-continue\r\nContent-Length: {length}"
    connection.sendall(f"POST /v1/advise HTTP/1.1\r\n{head}\r\n\r\n".encode())
    return connection, connection.recv(4096)


@pytest.mark.slow
def test_a_server_answers_and_lets_requests_finish_after_sigterm(fitted, model_file, tmp_path):
    workers = 2
    log, prices = tmp_path / "log", tmp_path / "prices.csv"
    CLINIC_PRICES.assign(cost=2 * CLINIC_PRICES.cost).to_csv(prices, index=False)
    case = {"known": {"age": 987654, "pain": "dull"}}
    expected = fitted("tree").advise(**case, budget=3, catalog=prices).to_dict()
    options = ["--port", "0", "--workers", str(workers), "--budget", "3", "--catalog", prices]
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "askwise", "serve", model_file, *options],
            stdout=output,
            stderr=output,
            env=os.environ | {"ASKWISE_TOKEN": "sesame"},
        )
    try:
        until(lambda: log.read_text().count("startup complete") == workers or process.poll() is not None)
        port = int(until(lambda: re.search(r"running on http://127.0.0.1:(\d+)", log.read_text()))[1])
        transport = httpx.HTTPTransport(retries=8)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, transport=transport) as client:
            assert client.get("/healthz?age=987654").is_success
            assert client.post("/v1/advise", json=case).status_code == 401
            client.headers.update({"Authorization": "Bearer sesame", "Connection": "close"})
            assert all(client.post("/v1/advise", json=case).json() == expected for _ in range(20))
            assert client.post("/v1/advise", json={"known": {"pain": "987654"}}).status_code == 422
            for _ in range(5):  # Whichever worker answers, it counts the requests of all.
                counts = metrics_in(client.get("/metrics").text)
                assert counts["askwise_requests_total", "/v1/advise", "200"] == 20

        connection, answer = begun(port, limits.REQUEST_BYTES + 1)
        with connection:
            assert answer.startswith(b"HTTP/1.1 413")

        body = json.dumps(case).encode()
        connection, answer = begun(port, len(body))
        with connection, connection.makefile("rb") as rest:
            assert answer.startswith(b"HTTP/1.1 100")
            process.send_signal(signal.SIGTERM)
            until(lambda: "Waiting for connections" in log.read_text())
            connection.sendall(body)
            assert json.loads(rest.read().partition(b"\r\n\r\n")[2]) == expected
        assert process.wait(60) == 0
    finally:
        process.terminate()
        process.wait()
    assert not re.search("987654|dull|sesame|Traceback", log.read_text())


def test_listening_beyond_loopback_needs_a_token_or_the_flag(command, model_file, started, monkeypatch):
    monkeypatch.setattr("askwise.server.process._free_port", lambda host, port: port)
    for host in ("0.0.0.0", "::", ""):
        code, _, error = command("serve", model_file, "--host", host)
        assert code == 2 and "ASKWISE_TOKEN" in error and "--allow-no-token" in error
    assert not started
    for options in ([], ["--host", "localhost"], ["--host", "::1"], ["--host", "::", "--allow-no-token"]):
        assert command("serve", model_file, *options)[0] == 0
    os.environ["ASKWISE_TOKEN"] = "sesame"
    assert command("serve", model_file, "--host", "0.0.0.0")[0] == 0
    assert [settings["host"] for settings in started] == ["127.0.0.1", "localhost", "::1", "::", "0.0.0.0"]


def test_stored_cases_are_never_served_to_the_network_without_a_token(command, model_file, started, tmp_path):
    store = ["--store", tmp_path / "cases.sqlite"]
    for options in (["--host", "0.0.0.0", "--allow-no-token"], ["--allow-origin", "*"]):
        code, _, error = command("serve", model_file, *store, *options)
        assert code == 2 and "stored cases" in error and not started


def test_respondents_answers_are_stored_by_default(command, model_file, started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _, message = command("serve", model_file, "--respondent", "--port", 0)
    assert code == 0 and str(tmp_path / "answers.sqlite") in message and "Warning" not in message
    assert command("answers", "answers.sqlite", "-o", "answers.csv")[0] == 0


def approved(cases):
    return np.c_[cases["age"] <= 55, cases["age"] > 55].astype(float)


def test_the_commands_for_one_case_take_the_approved_model(command, started, tmp_path, monkeypatch):
    model = askwise.Classifier(method="tree", predictor=approved, baseline=False)
    model.fit(clinic(100)[0][["age", "hdl"]]).save(path := tmp_path / "model")
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    for name, *options in (["serve", "--port=0"], ["next"], ["ask"]):
        assert command(name, path, *options)[0] == 2
        assert command(name, path, *options, "--predictor", f"{__name__}:approved")[0] == 0


def test_mistakes_are_told_before_any_worker_starts(command, model_file, started):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in [
            ([model_file, "--port", taken.getsockname()[1]], "another --port"),
            ([model_file, "--workers", 2, "--max-std", 1], "Use confidence"),
            ([model_file.with_name("absent"), "--workers", 2], "Cannot read the model"),
        ]:
            code, _, error = command("serve", *arguments)
            assert code == 2 and words in error and len(error.splitlines()) == 1
    assert not started
