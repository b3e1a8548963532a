"""What pruning by a graph saves and costs; on the linear networks, also the gains against their closed form.

python benchmarks/acflow_pruning.py DATA --tables asia sachs housing wine --seeds 0 1
"""

import argparse
import time
from pathlib import Path
from unittest import mock

import numpy as np
from acflow_ranking import curve_of, resampled_means, step_milliseconds, traced
from networks import Network
from tables import Table, record

import askwise


def sampled(network):
    train, test = network.sample(10_000), network.sample(500)
    y, y_test = train.pop(network.target), test.pop(network.target)
    return Table(None, {"task": "regression", "max_budget": train.shape[1]}, train, y, test, y_test)


def gain_errors(network, table, model):
    """Over 200 random states: the true gain of every item on offer, and the model's error."""
    covariance, rng, pairs = network.covariance(), np.random.default_rng(0), []

    def log_variance(given):
        among = [network.target, *given]
        return -np.log(np.linalg.inv(covariance.loc[among, among])[0, 0])

    for _, row in table.X_test[:200].iterrows():
        given = list(rng.permutation(row.index)[: rng.integers(len(row))])
        for entry in model.advise(row[given].to_dict()).to_dict()["ranking"]:
            pairs.append((0.5 * (log_variance(given) - log_variance([*given, entry["item"]])), entry["gain"]))
    truth, found = np.array(pairs).T
    error, large = np.abs(found - truth), truth > 0.1
    facts = {"mean_gain": truth.mean(), "mean_error": error.mean(), "max_error": error.max()}
    return facts | ({"mean_error_above_0.1": error[large].mean()} if large.any() else {})


def with_graph(table, model, graph):
    flow = model.fitted_.advisor.model
    policy = {} if graph is None else {"graph": graph}
    with mock.patch.object(flow, "gains", wraps=flow.gains) as spy:
        start = time.process_time()
        predictions = traced(table, model, **policy)
        seconds = time.process_time() - start
    curve = curve_of(table, model, predictions)
    return resampled_means(table, model, predictions), {
        "scored": int(sum(call.args[1].sum() for call in spy.call_args_list)),
        "rmse": round(float(np.mean(curve)), 4),
        "replay_ms": round(1000 * seconds / len(table.X_test) / len(curve), 3),
        "live_ms": step_milliseconds(table, model, **policy),
    }


def measure(data, name, seed, effort):
    network = Network(data, name, seed) if (data / "networks" / f"{name}.csv").exists() else None
    table = sampled(network) if network else Table.read(data, name)
    model = table.estimator(method="acflow", effort=effort, random_state=seed).fit(table.X, table.y)
    graphs = {
        test: askwise.learn_graph(table.X, table.y, task="regression", test=test)
        for test in ("flow", "gaussian")
    }
    if network:
        graphs["true"] = network.edges
        record("acflow_gains", table=name, seed=seed, **gain_errors(network, table, model))
    plain_means, plain = with_graph(table, model, None)
    record("acflow_pruning", table=name, seed=seed, graph="none", **plain)
    for kind, graph in graphs.items():
        means, found = with_graph(table, model, graph)
        found["rmse_change_standard_error"] = round(float(np.std(np.subtract(means, plain_means))), 4)
        found |= {"pruned": round(1 - found["scored"] / plain["scored"], 3), "edges": len(graph)}
        f1 = {"f1": round(network.skeleton_f1(graph), 3)} if network else {}
        record("acflow_pruning", table=name, seed=seed, graph=kind, **found, **f1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=["asia", "sachs", "housing", "wine"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--effort", type=float, default=0.4)
    asked = parser.parse_args()
    for name in asked.tables:
        for seed in asked.seeds:
            measure(asked.data, name, seed, asked.effort)


if __name__ == "__main__":
    main()
