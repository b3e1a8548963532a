"""Rounds, with the default method.

python benchmarks/rounds.py DATA thyroid    the cheapest way to 99% accuracy in two rounds
python benchmarks/rounds.py DATA panel      one round, beside the fixed panel at the same budget
python benchmarks/rounds.py DATA speed      the time of a round of five items, over that of a step

Models are read from --models as NAME.askwise. Those that are not there are fitted and kept there.
"""

import argparse
import copy
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from tables import OUT, Table, record

import askwise

MIN_GAINS = 0.015 * 0.7 ** np.arange(12)
MOST_ROWS = 2000
BUDGETS = 5
"""How many budgets, spread from 1 to the table's largest, one round is compared at."""


def model_of(table, folder, catalog=None):
    path = Path(folder) / f"{table.folder.name}.askwise"
    if not path.exists():
        settings = {"catalog": catalog, "horizon": None} if catalog else {}
        path.parent.mkdir(exist_ok=True)
        table.estimator(baseline=True, **settings).fit(table.X, table.y).save(path)
    return askwise.load(path)


def panel_of(model):
    panel = copy.copy(model)
    panel.fitted_ = replace(model.fitted_, advisor=model.fitted_.baselines["panel"])
    return panel


def unpriced_tables(data):
    """Those with reference curves, which are the sixteen."""
    return list(json.loads((Path(data) / "reference.json").read_text()))


def thyroid(args):
    """The whole test curve is recorded. Its cheapest point at 99% is picked on that curve."""
    table = Table.read(args.data, "thyroid")
    model = model_of(table, args.models, table.catalog)
    points = []
    for min_gain in MIN_GAINS:
        replayed = model.replay(table.X_test, rounds=2, min_gain=min_gain)
        points.append((round(replayed["cost"].mean(), 2), round(table.score(replayed), 4), min_gain))
    reached = min((point for point in points if point[1] >= 0.99), default=None)
    record("rounds", part="thyroid", cost_accuracy_min_gain=reached, curve=points)


def panel(args):
    """The lead is in points, or in per cent of the panel's RMSE. Both sides order their items at once."""
    leads = []
    for name in args.tables or unpriced_tables(args.data):
        table = Table.read(args.data, name)
        model = model_of(table, args.models)
        cases = table.X_test.sample(min(MOST_ROWS, len(table.X_test)), random_state=0)
        truth = table.y_test[cases.index]
        budgets = np.linspace(1, table.task["max_budget"], BUDGETS).round()
        ours, theirs = (
            np.mean([table.score(side.replay(cases, rounds=1, budget=budget), truth) for budget in budgets])
            for side in (model, panel_of(model))
        )
        leads.append(100 * (1 - ours / theirs if table.numeric else ours - theirs))
        record("rounds", part="panel", table=name, ours=ours, panel=theirs, lead=round(leads[-1], 2))
    record("rounds", part="panel", table="median", lead=round(np.median(leads), 2))


def seconds(model, known, **policy):
    start = time.process_time()
    model.advise(known, **policy)
    return time.process_time() - start


def speed(args):
    """Cases that know none to five columns, each timed both ways in turn."""
    ratios = []
    for name in args.tables or unpriced_tables(args.data):
        table = Table.read(args.data, name)
        model = model_of(table, args.models)
        order = model.info()["static_order"]
        cases = [table.X_test.iloc[row][order[: row % 6]].dropna().to_dict() for row in range(60)]
        times = [(seconds(model, known), seconds(model, known, per_round=5)) for known in cases]
        step, whole_round = np.median(times, axis=0)
        ratios.append(whole_round / step)
        record("rounds", part="speed", table=name, step_ms=round(1000 * step, 2), ratio=round(ratios[-1], 1))
    record("rounds", part="speed", table="median", ratio=round(np.median(ratios), 1))


def main():
    parts = {"thyroid": thyroid, "panel": panel, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--models", default=OUT / "rounds")
    parser.add_argument("--tables", nargs="+")
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
