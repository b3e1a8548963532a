"""Tables sampled from a Bayesian network, as in appendix C.2 of Li and Oliva 2020."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

VARIANCE = 0.3
SHAPES = (np.square, np.abs, np.cos)


class Network:
    """Each node is a weighted sum of its parents, with weights from U(0, 1), plus Gaussian noise.

    With `nonlinear`, each parent first passes through one of SHAPES, drawn at random.
    """

    def __init__(self, data: Path, name: str, seed: int, nonlinear: bool = False) -> None:
        self.edges = pd.read_csv(data / "networks" / f"{name}.csv")
        self.graph = nx.DiGraph(self.edges.to_numpy().tolist())
        self.nodes = list(nx.lexicographical_topological_sort(self.graph))
        self.rng = rng = np.random.default_rng(seed)
        self.weights = {edge: rng.random() for edge in self.graph.edges}
        self.shapes = {edge: SHAPES[rng.integers(3)] for edge in self.graph.edges} if nonlinear else None
        self.target = self.nodes[rng.integers(len(self.nodes))]
        self.header = list(rng.permutation(self.nodes))

    def sample(self, rows: int) -> pd.DataFrame:
        """The columns come in a random order, so that it gives no hint of the directions."""
        table: dict[str, np.ndarray] = {}
        for node in self.nodes:
            table[node] = self.rng.normal(0, VARIANCE**0.5, rows)
            for parent in self.graph.pred[node]:
                x = table[parent]
                effect = self.shapes[parent, node](x) if self.shapes else x
                table[node] += self.weights[parent, node] * effect
        return pd.DataFrame(table)[self.header]

    def covariance(self) -> pd.DataFrame:
        """Of the linear network."""
        weights = pd.DataFrame(0.0, self.nodes, self.nodes)
        for (parent, child), weight in self.weights.items():
            weights.loc[child, parent] = weight
        mixing = np.linalg.inv(np.eye(len(weights)) - weights.to_numpy())
        return pd.DataFrame(VARIANCE * mixing @ mixing.T, self.nodes, self.nodes)

    def skeleton_f1(self, found: pd.DataFrame) -> float:
        true, learned = ({frozenset(edge) for edge in each.to_numpy()} for each in (self.edges, found))
        return 2 * len(true & learned) / (len(true) + len(learned))
