"""Recognises a set of rows that a model was fitted on, while keeping next to nothing about any one row.

Each row's hash chooses a bucket and a sign, and the sketch holds only each bucket's sum of signs. A row that
is in the sketch finds its own sign in its bucket, under the noise of about four other rows. That is a sixth
of a bit, so no row can be recovered or confirmed. Over a hundred rows or more, the noise averages out.
"""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record, scrambled

_ROWS_IN_A_BUCKET = 4
_DIGEST_BITS = 24
_EVIDENT = 3.9
"""In standard errors. New rows reach this about once in 20,000 tables."""
_SUSPECT = 1.5
_CLEAR = 3.0
"""The rows beside a block must match no more than chance would, and clearly less than half of them."""
_MARGIN = 12
"""The ends of a block of training rows are uncertain by about this many times the variance of the noise."""


@dataclass(frozen=True)
class RowSketch:
    sums: Ints
    """(buckets,)."""
    coverage: float
    """The share of the training rows that is in the sketch. Rows that occur more than once are not."""
    coincidence: float
    """A bound on the chance that a new case equals a row in the sketch."""
    digest: int | None
    """Of all the rows together, by which even a few are recognised if they come back as the same set."""

    @classmethod
    def of(cls, values: Any) -> Self:
        """The rows are read a hundred at a time, since images are large."""
        rows = np.arange(values.shape[0])
        hashes = hashes_of_rows(values[rows[start : start + 100]] for start in rows[::100])
        distinct, counts = np.unique(hashes, return_counts=True)
        return cls.of_hashes(distinct[counts == 1], len(hashes), int((counts == 2).sum()), _digest(hashes))

    @classmethod
    def of_hashes(cls, hashes: Ints, rows: int, pairs: int, digest: int | None = None) -> Self:
        """`hashes` are distinct, and come from a table of `rows` in which `pairs` of rows are equal.

        A new case equals a row that occurs once about as often as a row occurs twice (Good and Turing).
        """
        sums = np.zeros(max(1, len(hashes) // _ROWS_IN_A_BUCKET), np.int16)
        np.add.at(sums, *_buckets_and_signs(hashes, len(sums)))
        most_pairs = float(special.gammainccinv(pairs + 1, 0.01))
        return cls(sums, len(hashes) / rows, 2 * most_pairs / rows, digest)

    def share(self, hashes: Ints) -> float:
        """About what share of these rows was in training. It is 0 unless that is evident."""
        if _digest(hashes) == self.digest:
            return 1.0
        if self._evidence(hashes) < _EVIDENT:
            return 0.0
        return min(1.0, float(self._matches(hashes).mean()) / self.coverage)

    def new_rows(self, hashes: Ints) -> Bools:
        """The rows that can be taken for new ones.

        Training rows can be told apart only where they lie together, as when new cases were added below the
        old. That block is left out with a margin. Unless the rest is clearly new, no row is new.
        """
        is_new = np.ones(len(hashes), bool)
        if not self.share(hashes):
            return is_new
        total = np.r_[0, np.cumsum(self._matches(hashes) - self.coverage / 2)]
        end = int((total - np.minimum.accumulate(total)).argmax())
        start = int(total[: end + 1].argmin())
        margin = math.ceil(_MARGIN * self._noise / max(self.coverage, 1e-3) ** 2)
        is_new[max(0, start - margin) : end + margin] = False
        rest = hashes[is_new]
        shortfall = len(rest) * self.coverage / 2 - self._matches(rest).sum()
        is_clean = self._evidence(rest) < _SUSPECT and shortfall > _CLEAR * math.sqrt(self._noise * len(rest))
        return is_new & (is_clean and _digest(hashes) != self.digest)

    @property
    def _noise(self) -> float:
        return max(1.0, float(np.mean(self.sums.astype(float) ** 2)))

    def _matches(self, hashes: Ints) -> Floats:
        """For each row, noise around 1 if it is in the sketch and around 0 if not. A repeat counts as 0."""
        firsts = np.unique(hashes, return_index=True)[1]
        buckets, signs = _buckets_and_signs(hashes[firsts], len(self.sums))
        matches = np.zeros(len(hashes))
        matches[firsts] = self.sums[buckets] * signs
        return matches

    def _evidence(self, hashes: Ints) -> float:
        """By how many standard errors the rows match more often than new cases would."""
        excess = self._matches(hashes).sum() - self.coincidence * len(hashes)
        return float(excess / math.sqrt(self._noise * max(1, len(np.unique(hashes)))))

    def to_record(self) -> Record:
        return dict(vars(self))


def hashes_of_rows(parts: Iterable[Floats]) -> Ints:
    """A 32-bit hash of each case. `parts` holds their values, a batch at a time."""
    hashes = []
    for values in parts:
        flat = np.nan_to_num(np.asarray(values, np.float32).reshape(len(values), -1), nan=-np.pi)
        hashes += [zlib.crc32(row.tobytes()) for row in flat]
    return np.array(hashes, np.uint32)


def share_seen(sketches: Sequence[RowSketch], parts: Iterable[Floats]) -> float:
    hashes = hashes_of_rows(parts)
    return max((sketch.share(hashes) for sketch in sketches), default=0.0)


def _buckets_and_signs(hashes: Ints, count: int) -> tuple[Ints, Ints]:
    bits = scrambled(hashes)
    signs = 1 - 2 * (bits >> np.uint64(63)).astype(np.int16)
    return ((bits & np.uint64(2**62 - 1)) % np.uint64(count)).astype(np.intp), signs


def _digest(hashes: Ints) -> int:
    return int(scrambled(hashes).sum()) % 2**_DIGEST_BITS
