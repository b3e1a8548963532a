"""Which items a graph leaves to be scored."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from test_structure import figure_one, random_dag

import askwise
from askwise.catalog.items import Catalog, Entry
from askwise.catalog.situation import Situation
from askwise.schema.table import TableSchema
from askwise.structure.graph import Graph

pytestmark = pytest.mark.slow

EDGES = [("y", "x1"), ("x3", "x1"), ("y", "x2"), ("x2", "x4")]
NAMES = ["x1", "x2", "x3", "x4"]
SCHEMA = TableSchema.infer(figure_one(20)[0])


def kept(known, edges=EDGES, plans=False, catalog=None, closed=()):
    catalog, known = catalog or Catalog.uniform(NAMES), np.isin(NAMES, known)[None]
    situation = Situation.of(
        catalog, known, ~catalog.touched(~known), closed=np.isin(catalog.names, closed)[None]
    )
    return set(np.array(catalog.names)[Graph.read(edges, SCHEMA, "y").relevant(known, situation, plans)[0]])


def test_figure_one_prunes_as_the_paper_says():
    assert kept([]) == {"x1", "x2", "x4"}
    assert kept(["x2"]) == {"x1"}
    assert kept(["x1"]) == {"x2", "x3", "x4"}


def test_a_known_descendant_opens_a_collider():
    edges = [("y", "x1"), ("x3", "x1"), ("x1", "x2"), ("x2", "x4")]
    assert "x3" not in kept([], edges) and "x3" in kept(["x4"], edges)


def test_it_agrees_with_d_separation_and_a_plan_loses_nothing_that_could_connect():
    known = np.array(list(product([False, True], repeat=5)))
    situation = Situation.of(Catalog.uniform(list("abcde")), known, known)
    for dag in (dag for seed in range(25) if not nx.number_of_isolates(dag := random_dag(seed, nodes=6))):
        graph = Graph(list("abcdey"), list(dag.edges))
        greedy, planning = (graph.relevant(known, situation, plans) for plans in (False, True))
        for row, column in zip(*np.nonzero(~known), strict=True):
            assert greedy[row, column] != nx.is_d_separator(dag, 5, column, set(np.flatnonzero(known[row])))
        for a, b in combinations(range(len(known)), 2):
            assert not ((known[a] <= known[b]).all() and (greedy[b] & ~planning[a]).any())


def test_a_plan_keeps_a_spouse_only_while_the_collider_can_be_had():
    assert kept([], plans=True) == set(NAMES)
    assert kept(["x2"], plans=True) == {"x1", "x3"}
    assert kept([], plans=True, closed=["x1"]) == {"x2", "x4"}


def test_a_prerequisite_and_a_partly_useful_panel_stay():
    entries = [
        Entry("x1", 1, (0,), ("x3",)),
        Entry("x2", 1, (1,)),
        Entry("x3", 1, (2,)),
        Entry("x4", 1, (3,)),
    ]
    catalog = Catalog([*entries, Entry("both", 1, (0, 3))], 4)
    assert kept(["x2"], catalog=catalog) == {"x1", "x3", "both"}


def test_what_the_graph_does_not_mention_is_not_pruned():
    assert kept(["x2"], [("y", "x2"), ("x2", "x4")]) == {"x1", "x3"}
    with pytest.warns(askwise.AskwiseWarning, match="prunes nothing"):
        assert kept([], [("x2", "x4")]) == set(NAMES)


def test_every_form_of_edge_list_reads_alike(tmp_path):
    frame = pd.DataFrame(EDGES, columns=["parent", "child"])
    frame.to_csv(tmp_path / "edges.csv", index=False)
    for source in (tmp_path / "edges.csv", frame, frame.to_dict("records"), frame.to_numpy(), EDGES + EDGES):
        assert Graph.read(source, SCHEMA, "y").edges == EDGES


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([*EDGES, ("x4", "y")], "cycle: .*x2 -> x4"),
        ([("x1", "x1")], "cycle"),
        ([("y", "x11")], "'x11'.*Did you mean 'x1'"),
        ([("y", None)], "lacks a name"),
        ([("y", "x1", "x2")], "a parent and a child"),
        ({"y": "x1"}, "list of"),
        (pd.DataFrame({"from": ["y"], "to": ["x1"]}), "named 'parent'"),
    ],
)
def test_a_bad_graph_is_named(source, message):
    with pytest.raises(askwise.AskwiseError, match=message) as raised:
        Graph.read(source, SCHEMA, "y")
    assert raised.value.field == ("graph",)


def test_names_match_in_any_letter_case():
    assert list(Graph.read([(" Y ", "X1")], SCHEMA, "y").edges) == [("y", "x1")]


def test_pruned_items_are_never_scored_and_come_back(monkeypatch):
    model = askwise.Regressor(method="acflow", effort=0.01, baseline=False).fit(*figure_one(100))
    flow, offers = model.fitted_.advisor.model, []
    gains = flow.gains
    monkeypatch.setattr(flow, "gains", lambda values, offer: offers.append(offer[0]) or gains(values, offer))
    for known, expected in [({"x2": 0.3}, {"x1"}), ({"x2": 0.3, "x1": 1.0}, {"x3"})]:
        assert model.advise(known, graph=EDGES, min_gain=0).item in expected
        assert set(np.array(NAMES)[offers[-1]]) == expected
