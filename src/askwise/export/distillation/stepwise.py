"""Least squares that takes in or lets go one feature at a time."""

import numpy as np

from askwise._utils.arrays import Floats, Ints


class ForwardSelection:
    """Forward selection, by a Cholesky factor that grows a row at a time.

    `features` is (rows, features) and `labels` is (rows, labels). Both are centred, and scaled by the root
    of weights that add up to 1. The `ridge` is a share of each feature's variance.
    """

    def __init__(self, features: Floats, labels: Floats, ridge: float, most: int) -> None:
        self.features = features
        self.chosen: list[int] = []
        variance = np.einsum("ij,ij->j", features, features).astype(float)
        self._floor = ridge * variance + 1e-6
        self._variance = variance + self._floor
        self._covariance = (features.T @ labels.astype(features.dtype)).astype(float)
        self._factor = np.zeros((most, features.shape[1]))

    def gains(self) -> Floats:
        """(features,): the drop in squared error from taking in each, beside those that are chosen."""
        return (self._covariance**2).sum(axis=1) / self._variance

    def take(self, feature: int) -> None:
        root = np.sqrt(self._variance[feature])
        covariance = self.features[:, feature] @ self.features
        row = (covariance - self._factor[:, feature] @ self._factor) / root
        self._covariance -= np.outer(row, self._covariance[feature] / root)
        self._covariance[feature] = 0.0
        self._variance = np.maximum(self._variance - row**2, self._floor)
        self._factor[len(self.chosen)] = row
        self.chosen.append(feature)


def backward(gram: Floats, covariance: Floats, least_gain: float) -> tuple[Ints, Floats]:
    """Drop features until each that is left removes `least_gain` of squared error. Give those, and slopes."""
    kept = np.arange(len(covariance))
    while len(kept):
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        slopes = inverse @ covariance[kept]
        gains = slopes**2 / inverse.diagonal()
        if gains.min() >= least_gain:
            return kept, slopes
        kept = np.delete(kept, gains.argmin())
    return kept, np.zeros(0)
