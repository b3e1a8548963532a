"""Batches of rows for training."""

import numpy as np

from askwise.models._nn.training import RowSampler

ROWS = np.array([1, 3, 4])
WEIGHTS = np.array([9.0, 1.0, 9.0, 2.0, 3.0])


def test_rows_are_drawn_in_proportion_to_their_weights():
    draws = 60_000
    drawn = RowSampler(ROWS, WEIGHTS).draw(draws, np.random.default_rng(0))
    shares = np.bincount(drawn) / draws
    np.testing.assert_allclose(shares, np.array([0, 1, 0, 2, 3]) / 6, atol=4 * 0.5 / draws**0.5)


def test_validation_rows_follow_their_weights_without_noise():
    rng = np.random.default_rng(0)
    assert np.bincount(RowSampler(ROWS, WEIGHTS).spread(6, rng)).tolist() == [0, 1, 0, 2, 3]
    assert sorted(RowSampler(ROWS, None).spread(6, rng)) == ROWS.tolist()
    assert not len(RowSampler(ROWS[:0], WEIGHTS).spread(6, rng))
