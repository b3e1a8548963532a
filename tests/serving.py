"""Servers on loopback and small models, for the tests of the service and its pages."""

import functools
import socket
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import uvicorn
from problems import CLINIC_PRICES, clinic
from prometheus_client.parser import text_string_to_metric_families
from ward import catalog_of

import askwise


@functools.cache
def time_steps(count=8):
    """A model of the ordered items t1, t2, ..."""
    names = [f"t{step + 1}" for step in range(count)]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, count)), columns=names)
    model = askwise.Classifier(method="mixture", ordered=True, effort=0.01, baseline=False)
    return model.fit(X, X.sum(axis=1) > 0)


@functools.cache
def questionnaire():
    """Two scores from four statements and an age. Each costs 7.25, to be easy to spot."""
    rng, rows = np.random.default_rng(0), 150
    traits = rng.normal(size=(rows, 2))
    codes = np.digitize(traits[:, [0, 0, 1, 1]] + rng.normal(size=(rows, 4)), [-0.5, 0.5]) + 1
    X = pd.DataFrame(codes, columns=["q1", "q2", "q3", "order"])
    X["age"] = (40 + 5 * traits.sum(axis=1) + rng.normal(size=rows)).round()
    scale = "1=Never|2=Sometimes|3=Often"
    codebook = pd.DataFrame(
        [
            ("q1", "I sleep well", scale, "", ""),
            ("q2", "I wake rested", scale, "", ""),
            ("q3", "I <b>worry</b>", scale, "", ""),
            ("order", "I keep things tidy", scale, "", ""),
            ("age", "How old are you?", "", "0..120", "years"),
        ],
        columns=["column", "question", "choices", "range", "unit"],
    )
    prices = pd.DataFrame({"item": X.columns, "cost": 7.25})
    model = askwise.Regressor(prices, "panel", effort=0.1, baseline=False, codebook=codebook)
    return model.fit(X, pd.DataFrame(50 + 10 * traits, columns=["sleep", "worry"]))


@functools.cache
def ward_model():
    """Blood is drawn anew in each round, smoking is always asked about, and pain only of smokers."""
    prices = CLINIC_PRICES.set_index("item")
    prices.loc["blood_draw", ["each_round", "question"]] = ["yes", "Taking blood"]
    prices.loc["smoker", "always"] = "yes"
    prices.loc["pain", "only_if"] = "smoker == yes"
    X, disease, _ = clinic(200)
    return askwise.Classifier(prices.reset_index(), "panel", effort=0.05, baseline=False).fit(X, disease)


WORK_UP = """
    item,cost,requires,only_if,always,delay,each_round,question
    smoker,1,,,,0,,Do you smoke?
    packs,1,,smoker == yes,,0,,Pack years
    ecg,15,,,yes,0,,ECG
    blood_draw,5,,,,,yes,Taking blood
    troponin,12,blood_draw,,,2,,Troponin
    platelets,8,blood_draw,,,4,,Platelets
    scan,90,,,,24,,Scan
    spirometry,10,,smoker == yes,yes,1,,Spirometry
"""


def work_up_cases(rows, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.3
    smokes = rng.random(rows) < 0.3 + 0.3 * ill
    X = pd.DataFrame({name: (ill + rng.normal(size=rows)).round(2) for name in ("ecg", "scan", "spirometry")})
    X["troponin"] = (3000 + 900 * ill + 600 * rng.normal(size=rows)).round()
    X["platelets"] = (250_000 * np.exp(0.3 * ill + 0.35 * rng.normal(size=rows))).round(-3)
    X["smoker"] = np.where(smokes, "yes", "no")
    X["packs"] = rng.poisson(10 + 12 * ill)
    X.loc[~smokes, ["packs", "spirometry"]] = np.nan
    return X, pd.Series(np.where(ill, "yes", "no"), name="ill")


@functools.cache
def work_up():
    """Late results, a fee for each round, conditions and compulsory tests. Troponin is in ng/mL."""
    codebook = [{"column": "troponin", "unit": "ng/mL"}]
    model = askwise.Classifier(catalog_of(WORK_UP), "mixture", effort=0.05, baseline=False, codebook=codebook)
    return model.fit(*work_up_cases(500))


def metrics_in(text):
    """The value of each sample, by its name and then its labels' values."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def until(condition, seconds=120):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@contextmanager
def served(app, **settings):
    """Run `app` on a thread of this process, and yield its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", **settings))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
