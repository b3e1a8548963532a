"""Directions for the edges of a skeleton."""

from collections.abc import Iterable
from itertools import combinations

import networkx as nx


def oriented(skeleton: nx.Graph, colliders: Iterable[tuple[int, int, int]]) -> list[tuple[int, int]]:
    """A DAG with the v-structures a -> c <- b of `colliders` and, where that is possible, no others.

    Tests on data can contradict each other. Then the earlier collider wins, and no cycle is ever closed.
    """
    dag = nx.empty_graph(skeleton.nodes, nx.DiGraph)
    undirected = skeleton.copy()

    def direct(a: int, b: int) -> None:
        if undirected.has_edge(a, b):
            undirected.remove_edge(a, b)
            dag.add_edge(*((b, a) if nx.has_path(dag, b, a) else (a, b)))

    for a, c, b in colliders:
        if not nx.has_path(dag, c, a) and not nx.has_path(dag, c, b):
            direct(a, c)
            direct(b, c)
    while pairs := sorted(undirected.to_directed().edges):
        forced = ((a, b) for a, b in pairs if _is_forced(a, b, skeleton, dag, undirected))
        direct(*next(forced, pairs[0]))
    return sorted(dag.edges)


def _is_forced(a: int, b: int, skeleton: nx.Graph, dag: nx.DiGraph, undirected: nx.Graph) -> bool:
    """Whether b -> a would lead to a cycle or a new v-structure: the four rules of Meek (1995)."""

    def apart(c: int, d: int) -> bool:
        return not skeleton.has_edge(c, d)

    return (
        any(apart(c, b) for c in dag.pred[a])
        or any(c in dag.pred[b] for c in dag.succ[a])
        or any(apart(c, d) for c, d in combinations(set(undirected[a]) & set(dag.pred[b]), 2))
        or any(
            c in undirected[a] and apart(c, b) for d in dag.pred[b] if d in skeleton[a] for c in dag.pred[d]
        )
    )
