"""Protocols beside the full model and beside a decision tree with as many leaves.

python benchmarks/export.py DATA [thyroid] [tables] [time] [--models FOLDER] [--only NAME ...]

`--models` holds default models that are already fitted, as NAME.askwise and thyroid.askwise.
`thyroid` also draws docs/images/thyroid-protocol.svg.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from tables import SIXTEEN, Table, kept, record

import askwise
from askwise.export.flowchart import Flowchart
from askwise.tasks.labelled import LabelledCases

LEAVES = 64
FLOWCHART = Path(__file__).parent.parent / "docs" / "images" / "thyroid-protocol.svg"


def default_model(name, table, models, **settings):
    if models is not None:
        return askwise.load(models / f"{name}.askwise")
    return kept(f"export-{name}", table.estimator(**settings), table.X, table.y)


def thyroid(data, models):
    table = Table.read(data, "thyroid")
    model = default_model("thyroid", table, models, catalog=table.catalog, horizon=None)
    test = (table.X_test, table.y_test)
    protocol = model.export(table.X, table.y, min_gain=0.001, max_leaves=12, test=test)
    print(protocol.losses_)
    fitted = protocol.fitted_
    cases = LabelledCases.read(fitted.schema, fitted.task, table.X_test, table.y_test)
    cases = replace(cases, data=fitted.cases(cases.data))
    FLOWCHART.write_text(Flowchart(fitted, cases).cropped(), encoding="utf-8")
    replayed = protocol.replay(table.X_test)
    record("export", table="thyroid", accuracy=table.score(replayed), cost=replayed["cost"].mean())


def against_the_tree(name, table, model):
    """At the table's largest budget."""
    budget = table.task["max_budget"]
    tree = table.estimator(method="tree", horizon=budget, options={"max_leaves": LEAVES})
    protocol = model.export(table.X, table.y, budget=budget, max_leaves=LEAVES)
    scores = {
        "protocol": table.score(protocol.replay(table.X_test)),
        "tree": table.score(tree.fit(table.X, table.y).replay(table.X_test, budget=budget)),
        "model": table.score(model.replay(table.X_test, budget=budget)),
    }
    is_ahead = table.reaches(scores["protocol"], scores["tree"])
    leaves = protocol.fitted_.advisor.model.root.leaf_count
    record("export", table=name, budget=budget, leaves=leaves, ahead_or_level=is_ahead, **scores)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return round(time.process_time() - start, 1)


def timed(name, table, model, with_fit):
    """The command's default, which cross-validates, and 64 leaves with a test set."""
    given = {"X": table.X, "y": table.y, "budget": table.task["max_budget"]}
    seconds = {
        "default": cpu_seconds(lambda: model.export(**given, compare=True)),
        "with_test": cpu_seconds(
            lambda: model.export(**given, max_leaves=LEAVES, test=(table.X_test, table.y_test))
        ),
    }
    if with_fit:
        seconds["fit"] = cpu_seconds(lambda: table.estimator(baseline=True).fit(table.X, table.y))
    record("export-time", table=name, **seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["thyroid", "tables", "time"])
    parser.add_argument("--models", type=Path)
    parser.add_argument("--only", nargs="+", default=SIXTEEN)
    arguments = parser.parse_args()
    if "thyroid" in arguments.parts:
        thyroid(arguments.data, arguments.models)
    for name in arguments.only if {"tables", "time"} & set(arguments.parts) else []:
        table = Table.read(arguments.data, name)
        model = default_model(name, table, arguments.models)
        if "tables" in arguments.parts:
            against_the_tree(name, table, model)
        if "time" in arguments.parts:
            timed(name, table, model, with_fit=arguments.models is None)


if __name__ == "__main__":
    main()
