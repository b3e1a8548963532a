"""A DAG from independence tests (Margaritis and Thrun 1999; Li and Oliva 2020, section 2.2.3).

A `strict` test is corrected for the number of tests that one node takes part in, so it seldom admits a false
edge. A lenient one asks only whether a node is expected to help in predicting the other on new rows.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from askwise._utils.arrays import Floats, Ints
from askwise._utils.progress import track
from askwise.models._generative.interface import Conditionals

LEVEL = 0.05
LEAST_NATS = 0.001
_MOST_INDICATORS = 12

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


def flow_test(conditionals: Conditionals, nodes: int, strict: bool = True) -> Dependence:
    """The held-out mean of log p(a | b, C) - log p(a | C), averaged with the same for b: I(a; b | C).

    The mean also carries the difference of two model errors, so it must be at least LEAST_NATS.
    A strict test wants it to be significant too.
    """
    log_likelihood = lru_cache(maxsize=2048)(conditionals)
    least_z = -ndtri(LEVEL / (nodes - 1)) if strict else 0.0

    def dependence(a: int, b: int, given: frozenset[int]) -> float:
        for_a = log_likelihood(a, given | {b}) - log_likelihood(a, given)
        for_b = log_likelihood(b, given | {a}) - log_likelihood(b, given)
        log_ratios = (for_a + for_b) / 2
        log_ratios = log_ratios[np.isfinite(log_ratios)]
        if len(log_ratios) < 2:
            return 0.0
        mean = float(log_ratios.mean())
        standard_error = log_ratios.std(ddof=1) / len(log_ratios) ** 0.5
        return mean if mean > max(LEAST_NATS, least_z * standard_error) else 0.0

    return dependence


def gaussian_test(table: Floats, strict: bool = True, levels: Ints | None = None) -> Dependence:
    """Bartlett's test of the partial correlations. Each correlation uses the rows that have both its columns.

    A column with over two `levels` counts as the indicators of its commonest categories. The lenient test is
    Akaike's criterion, with at least LEAST_NATS.
    """
    nodes = table.shape[1]
    recorded = (~np.isnan(table)).astype(float)
    shared_rows = recorded.T @ recorded
    is_category = np.zeros(nodes, bool) if levels is None else levels > 2
    blocks = [
        _indicators(cells) if has else cells[:, None] for cells, has in zip(table.T, is_category, strict=True)
    ]
    node_of = np.arange(nodes).repeat([block.shape[1] for block in blocks])
    correlation = _correlation(np.hstack(blocks))

    @lru_cache(maxsize=1)
    def precision_of(among: frozenset[int]) -> tuple[Floats, Ints]:
        kept = np.flatnonzero(np.isin(node_of, list(among)))
        return np.linalg.inv(correlation[np.ix_(kept, kept)]), node_of[kept]

    def dependence(a: int, b: int, given: frozenset[int]) -> float:
        precision, owner = precision_of(given | {a, b})
        of_a, of_b = np.flatnonzero(owner == a), np.flatnonzero(owner == b)
        logs = [
            np.linalg.slogdet(precision[each[:, None], each])[1] for each in (of_a, of_b, np.r_[of_a, of_b])
        ]
        nats = float(logs[0] + logs[1] - logs[2]) / 2
        degrees = len(of_a) * len(of_b)
        statistic = 2 * nats * max(0.0, shared_rows[a, b] - len(owner) - 0.5)
        if strict:
            return nats if chdtrc(degrees, statistic) < LEVEL / (nodes - 1) else 0.0
        return nats if statistic > 2 * degrees and nats > LEAST_NATS else 0.0

    return dependence


def _indicators(cells: Floats) -> Floats:
    """(rows, categories), less the rarest category, which the others imply. Empty cells stay empty."""
    categories, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    commonest = categories[np.argsort(-counts, kind="stable")][
        : np.clip(len(counts) - 1, 1, _MOST_INDICATORS)
    ]
    return np.where(np.isnan(cells[:, None]), np.nan, cells[:, None] == commonest)


def _correlation(table: Floats) -> Floats:
    """Pairwise correlations, made positive definite, which empty cells can keep them from being."""
    correlation = pd.DataFrame(table).corr().fillna(0.0).to_numpy(copy=True)
    np.fill_diagonal(correlation, 1.0)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    return eigenvectors * eigenvalues.clip(min=1e-9) @ eigenvectors.T
