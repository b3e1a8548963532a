"""Protocols for the tests of the exported forms, and cases that are hard on them."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from awkward import CODEBOOK, MARKUP, PRICES, QUOTED, awkward

import askwise
from askwise._utils.lazy import lazy
from askwise.export.document import steps_in

UNSEEN = "never seen"
DECLINED = "Prefer not to say"


@dataclass
class Export:
    protocol: Any
    folder: Path
    cases: pd.DataFrame
    budget: float = np.inf

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def advice(self, known, **arguments):
        """A live case refuses an unseen category, which a recorded one takes as it does a refusal."""
        known = {name: DECLINED if value == UNSEEN else value for name, value in known.items()}
        return self.protocol.advise(known, **arguments)

    @property
    def rows(self):
        """Each case's answers to the columns that the protocol reads."""
        used = [column["name"] for column in json.loads(self.text("p.json"))["columns"]]
        rows = self.cases[used].to_dict("records")
        return [{name: value for name, value in row.items() if not pd.isna(value)} for row in rows]

    @lazy
    def all_advice(self):
        return list(map(self.advice, self.rows))

    def in_node(self, body, data):
        """What the script `body` prints, as JSON. It has the module's `advise`, and `data`."""
        quoted = json.dumps(json.dumps(data))
        script = f'import {{ advise }} from "./p.mjs"; const data = JSON.parse({quoted}); {body}'
        (self.folder / "run.mjs").write_text(script)
        done = subprocess.run(["node", "run.mjs"], cwd=self.folder, capture_output=True, check=True)
        return json.loads(done.stdout)


def tree_of(X, y, catalog=None, effort=0.05, **settings):
    kind = askwise.Regressor if np.asarray(y).dtype.kind == "f" else askwise.Classifier
    return kind(catalog, "tree", effort=effort, baseline=False, **settings).fit(X, y)


def awkward_export(kind, folder):
    X, classes, number = awkward(500, empty=0.03)
    new_X, new_classes, new_number = awkward(300, seed=1)
    several = pd.DataFrame({"risk's": number, "heat": X["体温"].fillna(37) + number / 50})
    y, new_y, options = {
        "classes": (classes, new_classes, {"max_leaves": 12, "min_gain": 0}),
        "zones": (
            number > 40,
            None,
            {"max_leaves": 6, "rule_out": 0.1, "rule_in": 0.8, "rounds": 3, "per_round": 3},
        ),
        "number": (number.clip(0), new_number.clip(0), {"max_leaves": 8, "min_gain": 0}),
        "several": (several, None, {"max_leaves": 4, "rounds": 2, "budget": 12}),
    }[kind]
    protocol = tree_of(X, y, PRICES, codebook=CODEBOOK).export(X, y, **options)
    if new_y is not None:
        protocol = protocol.calibrate(new_X, new_y, coverage=0.9)
    protocol.export(X, y, [folder / f"p.{suffix}" for suffix in ("json", "sql", "mjs", "html", "svg")])
    protocol.export(X, y, folder / "replay.sql", null="unavailable")
    return Export(protocol, folder, _hard_cases(json.loads((folder / "p.json").read_text())))


def _hard_cases(document):
    """With empty cells, values on each threshold, far values, other spellings, codes and new categories."""
    rng = np.random.default_rng(2)
    cases = awkward(120, seed=2)[0]
    cases["cigarettes"] = cases["cigarettes"].fillna(5)
    steps = steps_in(document["start"])
    terms = [term for step in steps for score in step.get("scores", []) for term in score["terms"]]
    tests = [each["test"] for each in steps + terms if "test" in each]
    odd_cells = [(test["column"], test["value"]) for test in tests if "value" in test]
    odd_cells += [(QUOTED, UNSEEN), (QUOTED, " O'Clock"), (MARKUP, "3"), (MARKUP, DECLINED), (MARKUP, "n/a")]
    odd_cells += [("体温", -99), ("sugar", 950), ("sugar", 5.5), ("biopsy", 400.0), ("walk", "9000:00:00")]
    for column, value in odd_cells:
        cases.loc[rng.random(len(cases)) < 0.1, column] = value
    empty_share = rng.choice([0, 0.1, 0.5, 0.9], (len(cases), 1))
    cases = cases.mask(rng.random(cases.shape) < empty_share)
    return cases.astype({"smoker": "boolean"})


def random_catalog(rng, columns):
    """With fees, delays, prerequisites, conditions, compulsory items and panels that overlap."""
    rows = [{"item": "fee", "cost": 1, "each_round": bool(rng.integers(2))}]
    for number, column in enumerate(columns):
        row = {"item": column, "cost": rng.integers(3), "delay": rng.choice([0, 1, 1])}
        if number and rng.random() < 0.3:
            row["only_if"] = f"{rng.choice(columns[:number])} > -0.5"
        elif rng.random() < 0.6:
            row["requires"] = rng.choice(["fee", *columns[:number]])
        rows.append(row | {"always": rng.random() < 0.1})
    panels = [[*rng.choice(columns, 2, replace=False), own] for own in ("y", "z")]
    rows += [{"item": f"panel {each[-1]}", "cost": 2, "columns": "|".join(each)} for each in panels]
    rows[-1]["requires"] = "fee"
    return rows


def random_export(seed, folder):
    """A protocol under a random catalog and random limits."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(400, 7)).round(1), columns=list("abcdeyz"))
    y = X @ rng.normal(size=7) + 3 * (X.a > 0) * X.z + 3 * (X.b > 0) * X.e
    model = tree_of(X, y, random_catalog(rng, list("abcde")), effort=0.01)
    limits = {"budget": rng.integers(7, 12), "rounds": rng.choice([None, 2, 3])}
    paths = [folder / f"p.{suffix}" for suffix in ("json", "sql", "html")]
    protocol = model.export(X, y, paths, max_leaves=5, **limits)
    protocol.export(X, y, folder / "replay.sql", null="unavailable")
    cases = X[:150].mask(rng.random((150, 7)) < 0.02, 500.0).mask(rng.random((150, 7)) < 0.2)
    return Export(protocol, folder, cases, limits["budget"])


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert set(map(str, expected)) == set(found)
        for name, value in expected.items():
            assert_same(found[str(name)], value)
    elif isinstance(expected, list):
        for found_part, part in zip(found, expected, strict=True):
            assert_same(found_part, part)
    elif pd.isna(expected):
        assert pd.isna(found)
    elif isinstance(expected, float):
        # Live advice keeps nine digits of the standardised number, and the targets' deviation is about 30.
        assert abs(float(found) - expected) <= 1e-6
    else:
        assert found == expected
