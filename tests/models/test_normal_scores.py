import numpy as np
import pytest
import torch

from askwise.models._generative.normal_scores import NormalScores

RNG = np.random.default_rng(0)
ROWS = 2000
TABLE = np.c_[
    RNG.lognormal(size=ROWS),
    RNG.exponential(size=ROWS) * (RNG.random(ROWS) < 0.3),
    np.minimum(RNG.normal(size=ROWS), 0.5),
    np.where(RNG.random(ROWS) < 0.4, 0, RNG.normal(size=ROWS)),
    RNG.choice([1.0, 2.0, 7.5], ROWS),
    RNG.choice([0, 1, 3], ROWS),
    np.full(ROWS, 4.0),
]
LEVELS = np.array([0, 0, 0, 0, 0, 4, 0])
SCORES = NormalScores.fit(TABLE, LEVELS)


def test_dequantised_scores_are_standard_normal_and_map_back():
    z = SCORES.cells(TABLE).dequantised(np.random.default_rng(1))
    assert z.mean(0).abs().max() < 0.07 and (z.std(0) - 1).abs().max() < 0.07
    np.testing.assert_allclose(SCORES.values(z), TABLE, atol=1e-9)


def test_an_atom_owns_its_share_of_the_rows():
    mass = SCORES.cells(np.array([[1.0, 0.0, 0.5, 0.0, 7.5, 3.0, 4.0]])).mass[0]
    shares = (np.array([np.nan, 0, 0.5, 0, 7.5, 3, 4]) == TABLE).mean(axis=0)
    np.testing.assert_allclose(mass, shares, atol=2e-3)


def test_the_slope_is_the_derivative_of_the_map():
    points = np.full((2, 7), np.nan)
    points[:, :4] = [[0.31, 0.77, -1.13, -0.61], [7.3, 2.9, 0.11, 1.7]]
    rise = (SCORES.cells(points + 1e-7).low - SCORES.cells(points).low) / 1e-7
    torch.testing.assert_close(SCORES.log_slope(points)[:, :4], rise.log()[:, :4], atol=1e-4, rtol=0)


def test_a_draw_in_an_atom_is_snapped_to_where_a_real_answer_stands():
    cells = SCORES.cells(TABLE)
    snapped = SCORES.snapped(cells.dequantised(np.random.default_rng(2)), torch.arange(7))
    torch.testing.assert_close(snapped, cells.middle)


@pytest.mark.parametrize(
    "column", [[np.nan] * 3, [1.0, 2.0], [0.0] * 9 + [1e30], [-1e-300, 0, 1e-300], [5.0]]
)
def test_any_column_and_any_value_give_a_finite_score(column):
    scores = NormalScores.fit(np.array(column)[:, None], np.array([0]))
    cells = scores.cells(np.array([*column, -1e38, 1e38, 0.5, np.nan])[:, None])
    assert cells.middle.isfinite().all() and not cells.known[-1] and cells.known[-4:-1].all()
