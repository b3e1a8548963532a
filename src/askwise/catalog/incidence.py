"""Sets of numbers, such as the columns that each item reveals, looked up for a batch of cases."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Bools, Ints
from askwise._utils.lazy import lazy

_SMALL = 20_000
"""Up to this many terms, a dense product is faster than a sparse one, which has a high fixed cost."""


class Incidence:
    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix = matrix
        """(sets, members)."""
        sets, width = matrix.shape
        self._is_identity = sets == width == matrix.nnz == np.count_nonzero(matrix.diagonal())

    @classmethod
    def of(cls, sets: Sequence[Sequence[int]], width: int) -> Self:
        starts = np.cumsum([0, *map(len, sets)])
        members = np.array([member for each in sets for member in each], dtype=int)
        ones = np.ones(len(members), np.float32)
        return cls(sparse.csr_array((ones, members, starts), shape=(len(sets), width)))

    @lazy
    def transposed(self) -> "Incidence":
        return Incidence(self.matrix.T.tocsr())

    @lazy
    def _dense(self) -> Bools:
        return self.matrix.T.toarray() > 0

    def touched(self, members: Bools) -> Bools:
        """The sets that hold at least one of `members`: (cases, members) to (cases, sets)."""
        if self._is_identity:
            return members.copy()
        if 0 < members.size * self.matrix.shape[0] <= _SMALL:
            return members @ self._dense
        return (self.matrix @ members.T.astype(np.float32)).T > 0

    def cells(self, sets: Ints) -> tuple[Ints, Ints]:
        """Every member of each of `sets`, as the position in `sets` and the member."""
        if self._is_identity:
            return np.arange(len(sets)), sets
        # Indexing the sparse matrix would do this too, at thirty times the cost for a single case.
        starts = self.matrix.indptr[sets]
        counts = self.matrix.indptr[sets + 1] - starts
        positions = np.arange(len(sets)).repeat(counts)
        offsets = (starts - counts.cumsum() + counts)[positions]
        return positions, self.matrix.indices[offsets + np.arange(len(positions))]
