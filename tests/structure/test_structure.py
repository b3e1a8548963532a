"""Learning a graph."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import askwise
from askwise.structure.grow_shrink import flow_test, gaussian_test, grow_shrink, oriented, with_useful_columns


def random_dag(seed, nodes=8):
    rng = np.random.default_rng(seed)
    dag, density = nx.empty_graph(nodes, nx.DiGraph), rng.uniform(0.15, 0.6)
    dag.add_edges_from(
        pair for pair in combinations(rng.permutation(nodes).tolist(), 2) if rng.random() < density
    )
    return dag


def skeleton(edges):
    return {frozenset(edge) for edge in getattr(edges, "values", edges)}


def v_structures(dag):
    return {(frozenset((a, b)), c) for a, c, b in nx.dag.v_structures(dag)}


def oracle(dag):
    return lambda a, b, given: float(not nx.is_d_separator(dag, a, b, set(given)))


def test_with_an_exact_oracle_the_graph_is_equivalent_to_the_true_one():
    for dag in map(random_dag, range(60)):
        found = nx.DiGraph(grow_shrink(8, oracle(dag), most_given=8, pool=8))
        assert nx.is_directed_acyclic_graph(found)
        assert skeleton(list(found.edges)) == skeleton(list(dag.edges))
        assert v_structures(found) == v_structures(dag)


def test_a_cap_on_the_conditioning_sets_is_kept_and_never_loses_an_edge():
    dag, sizes = random_dag(4), set()
    found = grow_shrink(
        8, lambda a, b, given: sizes.add(len(given)) or oracle(dag)(a, b, given), most_given=1
    )
    assert sizes == {0, 1, 6} and skeleton(found) >= skeleton(list(dag.edges))


def test_a_true_graph_gains_no_edge_and_a_short_one_gets_its_blanket_back():
    for dag in map(random_dag, range(30)):
        assert with_useful_columns(list(dag.edges), 8, oracle(dag)) == sorted(dag.edges)
        found = nx.DiGraph(with_useful_columns([edge for edge in dag.edges if 7 not in edge], 8, oracle(dag)))
        found.add_node(7)
        assert nx.is_directed_acyclic_graph(found)
        assert set(nx.moral_graph(found)[7]) >= set(nx.moral_graph(dag)[7])


def test_columns_that_hide_each_other_are_not_all_pruned():
    """Given the other copies, no copy is significant. Yet the first one known tells most of the target."""
    rng = np.random.default_rng(0)
    plain, hidden, noise = rng.normal(size=(3, 200))
    X = (
        pd.DataFrame(hidden[:, None] + 0.01 * rng.normal(size=(200, 4)))
        .add_prefix("copy")
        .assign(plain=plain)
    )
    edges = askwise.learn_graph(X, pd.Series(plain + hidden + noise, name="y"), test="gaussian")
    assert any(frozenset(("y", f"copy{number}")) in skeleton(edges) for number in range(4))


def test_colliders_that_contradict_each_other_still_give_a_dag():
    rng = np.random.default_rng(0)
    for graph in (random_dag(seed).to_undirected() for seed in range(30)):
        triples = [(a, c, b) for c in graph for a, b in combinations(graph[c], 2) if rng.random() < 0.5]
        edges = oriented(graph, triples)
        assert skeleton(edges) == skeleton(list(graph.edges)) and nx.is_directed_acyclic_graph(
            nx.DiGraph(edges)
        )


def test_the_gaussian_test_gives_the_closed_form_and_holds_its_level():
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=(2, 20_000))
    test = gaussian_test(np.c_[a, a + noise, a + noise + rng.normal(size=20_000)])
    assert test(0, 1, frozenset()) == pytest.approx(0.5 * np.log(2), abs=0.02)
    assert test(0, 2, frozenset()) > 0 and test(0, 2, frozenset({1})) == 0
    test = gaussian_test(np.where(rng.random((500, 40)) < 0.2, np.nan, rng.normal(size=(500, 40))))
    assert sum(test(a, b, frozenset()) > 0 for a, b in combinations(range(40), 2)) <= 4  # 1 is expected


@pytest.mark.parametrize(
    ("mean", "spread", "depends"), [(0.05, 0.3, True), (0.05, 9, False), (5e-4, 1e-4, False)]
)
def test_the_flow_test_wants_both_significance_and_size(mean, spread, depends):
    ratios = np.r_[mean + spread * np.tile([-1, 1], 500), np.nan]
    assert bool(flow_test(lambda _, given: ratios * len(given), 5)(0, 1, frozenset())) == depends


def figure_one(rows, link=lambda x: x, seed=0):
    """y -> x1 <- x3, and y -> x2 -> x4."""
    y, x3, e1, e2, e4 = np.random.default_rng(seed).normal(size=(5, rows))
    x2 = link(y) + 0.6 * e2
    X = pd.DataFrame({"x1": y + x3 + 0.6 * e1, "x2": x2, "x3": x3, "x4": x2 + 0.6 * e4})
    return X, pd.Series(y, name="y")


FIGURE_ONE = skeleton([("y", "x1"), ("x3", "x1"), ("y", "x2"), ("x2", "x4")])


@pytest.mark.slow
def test_the_flow_finds_a_square_that_the_gaussian_test_misses():
    X, y = figure_one(2000, np.square)
    edges = askwise.learn_graph(X, y, effort=0.3)
    assert list(edges) == ["parent", "child"] and skeleton(edges) == FIGURE_ONE
    assert set(edges.query("child == 'x1'").parent) == {"y", "x3"}
    assert frozenset(("y", "x2")) not in skeleton(askwise.learn_graph(X, y, test="gaussian"))


@pytest.mark.slow
def test_a_fitted_flow_is_reused_on_rows_that_it_did_not_learn_from():
    rng = np.random.default_rng(0)
    y = pd.Series(rng.random(1800) < 0.4, name="ill")
    X = pd.DataFrame({"sign": 2 * y + rng.normal(size=1800), "noise": rng.normal(size=1800)})
    X["echo"] = (X.sign + rng.normal(size=1800)).mask(rng.random(1800) < 0.2)
    model = askwise.Classifier(method="acflow", effort=0.1, baseline=False).fit(X, y)
    found = skeleton(askwise.learn_graph(X, y, model=model))
    # On 300 rows, the lenient test may keep a useless column for the target. No other edge may be false.
    assert frozenset(("ill", "sign")) in found
    assert {edge for edge in found if "ill" not in edge} == skeleton([("sign", "echo")])
    assert len(model.fitted_.advisor.model.held_out(y)) == 300
    # In another order the training rows cannot be told apart, so a flow is fitted anew.
    anew = askwise.learn_graph(X[::-1], y[::-1], model=model, effort=0.1)
    assert {edge for edge in skeleton(anew) if "ill" not in edge} == skeleton([("sign", "echo")])


def test_the_gaussian_test_sees_categories_whose_effects_have_no_order():
    rng = np.random.default_rng(0)
    site = rng.integers(3, size=900)
    X = pd.DataFrame({"site": np.array(["a", "b", "c"])[site], "idle": rng.normal(size=900)})
    y = pd.Series((site == 1) + rng.normal(size=900), name="y")
    found = skeleton(askwise.learn_graph(X, y, test="gaussian"))
    assert found - skeleton([("idle", "y")]) == skeleton([("site", "y")])


def test_what_cannot_work_is_refused_before_any_fit(fitted):
    X, y = figure_one(200)
    for arguments, options, message in [
        ((np.zeros((200, 81)), y), {}, "81 columns.*'gaussian'"),
        ((np.zeros((200, 401)), y), {"test": "gaussian"}, "Leave some columns out"),
        ((X[:9], y[:9]), {}, "30 rows or more"),
        ((X, y), {"test": "gauss"}, "Did you mean 'gaussian'"),
        ((X, y), {"effort": 0}, "effort"),
        ((X, y[:50]), {}, "one target for each case"),
        ((X.assign(y=1), y), {}, "both named 'y'"),
        ((X, y), {"model": askwise.Classifier()}, "fitted askwise model"),
        ((X, y), {"model": fitted("tree")}, "Fit with the method 'acflow'"),
    ]:
        with pytest.raises(askwise.AskwiseError, match=message):
            askwise.learn_graph(*arguments, **options)


@pytest.mark.slow
def test_the_command_writes_the_edges_and_a_picture(command, tmp_path):
    X, y = figure_one(3000)
    X.assign(y=y, **{"$id_$": range(3000)}).to_csv(tmp_path / "data.csv", index=False)
    start = (
        "graph",
        tmp_path / "data.csv",
        "--target",
        "y",
        "--test",
        "gaussian",
        "-o",
        tmp_path / "edges.csv",
    )
    code, _, error = command(*start, "--picture", tmp_path / "graph.gif")
    assert code == 2 and ".png" in error and not (tmp_path / "edges.csv").exists()
    code, output, _ = command(*start, "--picture", tmp_path / "graph.png", "--ignore", "$id_$")
    assert code == 0 and "4 edges, 2 of them at y" in output
    assert skeleton(pd.read_csv(tmp_path / "edges.csv")) == FIGURE_ONE
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
