"""A user's edge list, and the items that it leaves worth scoring (Li and Oliva 2020, section 2.2.2)."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from askwise._utils.arrays import Bools
from askwise.catalog.situation import Situation
from askwise.data.spelling import name_key
from askwise.errors import AskwiseError, suggestion, warn
from askwise.schema.cases import Schema

_FIELD = ("graph",)


class Graph:
    """A directed acyclic graph over `names`: the columns, then the target.

    An edge list says nothing of a column that it does not mention, so such a column is never pruned.
    """

    def __init__(self, names: Sequence[str], links: Sequence[tuple[int, int]]) -> None:
        links = list(dict.fromkeys(links))
        self.edges = [(names[parent], names[child]) for parent, child in links]
        _refuse_cycles(self.edges)
        parents, children = np.array(links, dtype=int).reshape(-1, 2).T
        ones = np.ones(len(links), np.float32)
        self._to_parents = sparse.csr_array((ones, (parents, children)), shape=(len(names), len(names)))
        self._to_children = self._to_parents.T.tocsr()
        self._unmentioned = ~np.isin(np.arange(len(names)), links)

    @classmethod
    def read(cls, source: Any, schema: Schema, target_name: str) -> "Graph":
        """From a file or DataFrame with `parent` and `child` columns, or a list of pairs or of dicts."""
        names = [*schema.names, str(target_name)]
        pairs = _pairs(source)
        graph = cls(names, [(_node(a, schema, names), _node(b, schema, names)) for a, b in pairs])
        if graph._unmentioned[-1]:
            warn(f"No edge of the graph touches the target, {names[-1]!r}, so it prunes nothing.")
        return graph

    def relevant(self, known: Bools, situation: Situation, plans: bool) -> Bools:
        """(cases, items): the items that can tell something about the target, and their prerequisites.

        For a method that `plans`, also those that could after further purchases.
        """
        catalog = situation.catalog
        if self._unmentioned[-1]:
            return np.ones_like(situation.offer)
        opening = known | catalog.columns_of(situation.remaining) if plans else known
        useful = (self._connected(known, opening) | self._unmentioned[:-1]) & ~known
        return catalog.with_prerequisites(catalog.touched(useful) & situation.remaining)

    def _connected(self, known: Bools, opening: Bools) -> Bools:
        """(cases, columns): where an active trail from the target leads, by Bayes-ball (Shachter 1998).

        `known` columns block chains and forks. `opening` columns turn the ball back to their parents,
        which opens them and any collider above them.
        """
        # Every array is (nodes, cases), with the target as the last node.
        passes = np.pad(~known.T, ((0, 1), (0, 0)), constant_values=True)
        bounces = np.pad(opening.T, ((0, 1), (0, 0)))
        from_child = np.zeros_like(passes)
        from_parent = np.zeros_like(passes)
        from_child[-1] = True
        while True:
            up = self._to_parents @ (from_child & passes | from_parent & bounces) > 0
            down = self._to_children @ ((from_child | from_parent) & passes) > 0
            if not (up & ~from_child | down & ~from_parent).any():
                return (from_child | from_parent)[:-1].T
            from_child |= up
            from_parent |= down


def _pairs(source: Any) -> list[tuple[Any, Any]]:
    if isinstance(source, str | PathLike):
        from askwise.data.tables import read_table

        source = read_table(source)
    if isinstance(source, pd.DataFrame):
        table = source.rename(columns=lambda name: str(name).strip().casefold())
        if sorted(name for name in table.columns if name in ("parent", "child")) != ["child", "parent"]:
            raise AskwiseError("The graph needs one column named 'parent' and one named 'child'.", _FIELD)
        return list(zip(table["parent"], table["child"], strict=True))
    if isinstance(source, Mapping) or not np.iterable(source):
        raise AskwiseError(
            "Give the graph as a file, a DataFrame or a list of (parent, child) pairs.", _FIELD
        )
    return [_pair(edge) for edge in source]


def _pair(edge: Any) -> tuple[Any, Any]:
    if isinstance(edge, Mapping) and {"parent", "child"} <= edge.keys():
        return edge["parent"], edge["child"]
    if isinstance(edge, list | tuple | np.ndarray) and len(edge) == 2:
        return edge[0], edge[1]
    raise AskwiseError(f"Each edge of the graph is a parent and a child, not {str(edge)[:60]!r}.", _FIELD)


def _node(name: Any, schema: Schema, names: list[str]) -> int:
    if not pd.api.types.is_scalar(name) or pd.isna(name):
        raise AskwiseError("An edge of the graph lacks a name. Give each a parent and a child.", _FIELD)
    if name_key(name) == name_key(names[-1]) and (name == names[-1] or name not in names):
        return len(names) - 1
    try:
        return schema.number_of(name, _FIELD)
    except AskwiseError:
        raise AskwiseError(
            f"The graph names {str(name)[:60]!r}, which is neither a column of the model nor its target, "
            f"{names[-1]!r}. {suggestion(name, names)}",
            _FIELD,
        ) from None


def _refuse_cycles(edges: list[tuple[str, str]]) -> None:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for parent, child in edges:
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError as error:
        raise AskwiseError(
            f"The graph has a cycle: {' -> '.join(error.args[1])}. Remove or reverse one of these edges.",
            _FIELD,
        ) from None
