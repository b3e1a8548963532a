"""The benchmark tables, and the measures that several scripts share."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import askwise

SIXTEEN = [
    *("spambase", "splice", "physionet", "adult", "letter", "gate", "wine", "ames"),
    *("personality", "california", "dermatology", "credit", "cells", "support", "compactiv", "texture"),
]
BANKS = ["promis", "anxiety", "llm_gsm8k"]
APIS = ["api_faces", "api_reviews", "api_speech"]
OUT = Path(__file__).parent / "out"


@dataclass
class Table:
    folder: Path
    task: dict
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    @classmethod
    def read(cls, data, name):
        folder = Path(data) / name
        task = json.loads((folder / "task.json").read_text())
        train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
        y, y_test = train.pop(task["target"]), test.pop(task["target"])
        return cls(folder, task, train, y, test, y_test)

    @property
    def numeric(self):
        return self.task["task"] == "regression"

    @property
    def catalog(self):
        """The file of its prices and panels, if it has one."""
        path = self.folder / "catalog.csv"
        return path if path.exists() else None

    @property
    def budgets(self):
        return range(1, self.task["max_budget"] + 1)

    def estimator(self, **settings):
        kind = askwise.Regressor if self.numeric else askwise.Classifier
        return kind(**{"horizon": self.task["max_budget"], "baseline": False} | settings)

    def score(self, replayed, y=None):
        """The table's own metric, from the output of `replay`."""
        y = np.asarray(self.y_test if y is None else y)
        if self.numeric:
            return float(np.sqrt(np.mean((replayed["prediction"].to_numpy() - y) ** 2)))
        if self.task["metric"] == "auroc":
            return float(roc_auc_score(y, replayed.filter(regex="^p_").iloc[:, -1]))
        return float(np.mean(replayed["prediction"].to_numpy() == y))

    def score_of(self, model, prediction):
        """The same, from predictions in the model's own scale."""
        if self.numeric:
            task = model.fitted_.task
            return self.score(pd.DataFrame({"prediction": task.decode(task.decide(prediction))}))
        likeliest = model.classes_[prediction.argmax(axis=1)]
        return self.score(pd.DataFrame({"prediction": likeliest, "p_last": prediction[:, -1]}))

    def reaches(self, score, goal):
        return score <= goal if self.numeric else score >= goal

    @property
    def reference(self):
        """The curves of the methods to beat."""
        name = self.folder.name
        file = "specialists.json" if name in BANKS + APIS else "reference.json"
        return json.loads((self.folder.parent / file).read_text())[name]

    def with_noise(self):
        """With ten more columns that tell nothing: numbers, and categories with 2 to 100 answers."""
        rng = np.random.default_rng(0)

        def extended(X):
            numbers = {f"noise_{number}": rng.normal(size=len(X)).round(3) for number in range(4)}
            categories = {
                f"noise_{number}": [f"k{answer}" for answer in rng.integers(count, size=len(X))]
                for number, count in enumerate((2, 5, 20, 100, 100, 100), start=4)
            }
            return X.assign(**numbers, **categories)

        return replace(self, X=extended(self.X), X_test=extended(self.X_test))

    def curve(self, model, **policy):
        """The test metric at each budget."""
        return [self.score(model.replay(self.X_test, budget=budget, **policy)) for budget in self.budgets]


def calibration_error(proba, right):
    """The mean gap between probability and frequency, over ten bins of equal width."""
    bins = np.minimum((np.asarray(proba) * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, np.asarray(proba) - np.asarray(right, float))).sum() / len(bins))


def record(name, /, **result):
    """Print one result, and add it to `out/NAME.jsonl`."""
    OUT.mkdir(exist_ok=True)
    line = json.dumps(result)
    with (OUT / f"{name}.jsonl").open("a") as file:
        print(line, file=file)
    print(line, flush=True)


def latest(name, *keys):
    """The last result in `out/NAME.jsonl` for each combination of `keys`."""
    results = map(json.loads, (OUT / f"{name}.jsonl").read_text().splitlines())
    return {tuple(result.get(key) for key in keys): result for result in results}


def kept(name, estimator, *data):
    """`estimator`, fitted once and kept as `out/NAME.askwise`. Delete that file to fit anew."""
    path = OUT / f"{name}.askwise"
    if not path.exists():
        wall, cpu = time.perf_counter(), time.process_time()
        estimator.fit(*data)
        record("fits", model=name, seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)
        estimator.save(path)
    return askwise.load(path)


def at_costs(points, costs):
    """Quality at each of `costs`, on straight lines between the (cost, quality) `points`.

    Choosing at random between two settings reaches any point on the line between them.
    """
    return np.interp(costs, *np.transpose(sorted(points))).round(4).tolist()
