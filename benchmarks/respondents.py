"""Many respondents at once on two workers, with the server killed halfway: is any answer lost?

python benchmarks/respondents.py [--respondents 200] [--pause 0]

Each respondent sends each answer as the page does, and then the whole page. A request that gets no reply is
sent again. An answer counts as lost if the server accepted it and `askwise answers` does not give it back.
"""

import argparse
import http.client
import json
import secrets
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from service import free_port, serving
from tables import record

import askwise
from askwise._live.stored_table import answers_table

ITEMS = 20
QUESTIONS = 10
PER_PAGE = 2


def simulated(rows, seed):
    rng = np.random.default_rng(seed)
    leaning = rng.normal(size=(rows, 1)) + rng.normal(size=(rows, ITEMS))
    points = np.digitize(leaning, [-1.5, -0.5, 0.5, 1.5]) + 1
    return pd.DataFrame(points, columns=[f"q{number}" for number in range(ITEMS)])


class Respondent:
    def __init__(self, number, truth, port, pause):
        self.identity = {"id": f"r{number}", "key": secrets.token_hex(24)}
        self.truth = truth
        self.port = port
        self.pause = pause
        self.accepted = {}
        self.seconds = []
        self.errors = 0
        self.asked_again = 0

    def send(self, **turn):
        while True:
            start = time.perf_counter()
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
            try:
                connection.request("POST", "/v1/interview", json.dumps(self.identity | turn))
                response = connection.getresponse()
                page = json.load(response)
            except (OSError, http.client.HTTPException):
                time.sleep(1)
                continue
            finally:
                connection.close()
            if response.status == 200:
                self.seconds.append(time.perf_counter() - start)
                self.accepted |= turn.get("answers", {})
                return page
            self.errors += 1

    def take_part(self):
        page = self.send()
        while not page["finished"]:
            for question in page["questions"]:
                name = question["columns"][0]["name"]
                self.asked_again += name in self.accepted
                time.sleep(self.pause)
                self.send(page=page["page"], answers={name: self.truth[name]})
            page = self.send(page=page["page"], done=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--respondents", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--pause", type=float, default=0, help="Seconds of thought before each answer.")
    given = parser.parse_args()
    port = free_port()
    truths = simulated(given.respondents, seed=1).to_dict("records")
    people = [Respondent(number, truth, port, given.pause) for number, truth in enumerate(truths)]

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(people)) as pool:
        model, store, log = (Path(folder) / name for name in ("model", "answers.sqlite", "log"))
        X = simulated(1000, seed=0)
        askwise.Regressor(method="panel", effort=0.1, baseline=False).fit(X, X.sum(axis=1)).save(model)
        options = ["--respondent", f"--store={store}", f"--budget={QUESTIONS}", f"--per-round={PER_PAGE}"]
        with serving(model, given.workers, log, port, *options) as (_, processes):
            interviews = [pool.submit(person.take_part) for person in people]
            while sum(len(person.accepted) for person in people) < len(people) * QUESTIONS / 2:
                time.sleep(0.05)
            for process in processes:
                process.kill()
        with serving(model, given.workers, log, port, *options):
            for interview in interviews:
                interview.result()
        table = answers_table(store).set_index("id")

    rows = [table.loc[person.identity["id"]].dropna() for person in people]
    lost = sum(
        row.get(name) != value
        for person, row in zip(people, rows, strict=True)
        for name, value in person.accepted.items()
    )
    seconds = np.concatenate([person.seconds for person in people])
    record(
        "respondents",
        respondents=len(people),
        finished=int(table["finished"].count()),
        answers=sum(len(person.accepted) for person in people),
        lost=int(lost),
        asked_again=sum(person.asked_again for person in people),
        errors=sum(person.errors for person in people),
        median_ms=round(1e3 * np.median(seconds)),
        p99_ms=round(1e3 * np.quantile(seconds, 0.99)),
    )


if __name__ == "__main__":
    main()
