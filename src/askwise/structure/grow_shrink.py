"""A DAG from independence tests (Margaritis and Thrun 1999; Li and Oliva 2020, section 2.2.3)."""

from collections.abc import Callable, Iterator
from itertools import combinations

import networkx as nx

from askwise._utils.progress import track
from askwise.structure.orientation import oriented

Dependence = Callable[[int, int, frozenset[int]], float]
"""How strongly two nodes depend on each other given a set of others: 0 if they pass as independent."""


def grow_shrink(
    nodes: int, dependence: Dependence, most_given: int = 3, pool: int = 7
) -> list[tuple[int, int]]:
    """The edges of a DAG, as (parent, child).

    A spouse link is dropped if up to `most_given` of the `pool` strongest members of a blanket separate it.
    """
    moral = _moral_graph(nodes, dependence)
    skeleton = moral.copy()
    separators = {}
    for a, b in track(list(moral.edges), "Removing spouse links"):
        for given in _candidates(moral, a, b, most_given, pool):
            if not dependence(a, b, given):
                skeleton.remove_edge(a, b)
                separators[a, b] = given
                break
    colliders = []
    for a, b in sorted(separators, key=lambda pair: -moral.edges[pair]["strength"]):
        children = set(nx.common_neighbors(skeleton, a, b)) - separators[a, b]
        colliders += [(a, child, b) for child in sorted(children)]
    return oriented(skeleton, colliders)


def with_useful_columns(edges: list[tuple[int, int]], nodes: int, helps: Dependence) -> list[tuple[int, int]]:
    """`edges`, with the target joined to every node that still `helps` to predict it beyond its blanket.

    The target is the last node. Once its Markov blanket is known, pruning drops all other columns. But a
    missing edge may only mean that the rows were too few for a strict test, above all where correlated
    columns each hide the others. So the blanket grows, by the most helpful node first, until none helps.
    """
    target = nodes - 1
    dag = nx.empty_graph(nodes, nx.DiGraph)
    dag.add_edges_from(edges)
    while True:
        blanket = frozenset(nx.moral_graph(dag)[target])
        strengths = {node: helps(node, target, blanket) for node in range(target) if node not in blanket}
        if not any(strengths.values()):
            return sorted(dag.edges)
        best = max(strengths, key=strengths.__getitem__)
        dag.add_edge(*((target, best) if nx.has_path(dag, target, best) else (best, target)))


def _moral_graph(nodes: int, dependence: Dependence) -> nx.Graph:
    """Theorem 1: two nodes are in each other's Markov blanket if they depend given all the others."""
    moral = nx.empty_graph(nodes)
    everything = frozenset(range(nodes))
    for a, b in track(list(combinations(range(nodes), 2)), "Finding Markov blankets"):
        if strength := dependence(a, b, everything - {a, b}):
            moral.add_edge(a, b, strength=strength)
    return moral


def _candidates(moral: nx.Graph, a: int, b: int, most_given: int, pool: int) -> Iterator[frozenset[int]]:
    """Subsets of the smaller blanket, small ones first. If any set separates `a` and `b`, one does."""
    node = min(a, b, key=moral.degree)
    blanket = sorted(set(moral[node]) - {a, b}, key=lambda other: -moral[node][other]["strength"])[:pool]
    for size in range(min(most_given, len(blanket)) + 1):
        yield from map(frozenset, combinations(blanket, size))
