"""Values far outside training are marked, and those of ordinary cases seldom are."""

import numpy as np
import pandas as pd
import pytest

from askwise.schema.table import TableSchema

DRAWS = {
    "skewed": lambda rng, shape: rng.lognormal(0, 1.2, shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape),
    "rounded near zero": lambda rng, shape: rng.exponential(10, shape).round(1),
    "seldom negative": lambda rng, shape: rng.normal(2.5, 1, shape),
    "mostly zero": lambda rng, shape: rng.lognormal(0, 1, shape) * (rng.random(shape) < 0.2),
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize(("rows", "columns"), [(80, 10), (300, 100), (3000, 20)])
def test_under_one_in_a_hundred_ordinary_cases_is_held_up(kind, rows, columns):
    rng = np.random.default_rng(0)
    schema = TableSchema.infer(pd.DataFrame(DRAWS[kind](rng, (rows, columns))))
    assert schema.unusual(DRAWS[kind](rng, (5000, columns))).any(axis=1).mean() < 0.01


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_skewed_column_in_another_unit_is_mostly_far(factor):
    rng = np.random.default_rng(0)
    schema = TableSchema.infer(pd.DataFrame(rng.lognormal(-6, 1, (500, 20))))
    assert schema.unusual(factor * rng.lognormal(-6, 1, (500, 20))).mean(axis=0).min() > 0.5


@pytest.mark.parametrize("rows", [60, 300])
def test_a_count_in_thousands_is_far_in_a_skewed_column(rows):
    platelets = np.random.default_rng(0).lognormal(12.4, 0.4, rows).round(-3).clip(74_000, 866_000)
    schema = TableSchema.infer(pd.DataFrame({"platelets": [*platelets, 74_000, 866_000]}))
    assert schema.unusual(np.array([[250], [45_000], [1_100_000]])).ravel().tolist() == [True, False, False]


def test_a_unit_that_makes_numbers_smaller_is_far_in_a_symmetric_column():
    cholesterol = np.random.default_rng(0).normal(220, 45, 400).round().clip(65)
    schema = TableSchema.infer(pd.DataFrame({"cholesterol": [65, *cholesterol]}))
    assert schema.unusual(np.array([[-50], [5.2], [50]])).ravel().tolist() == [True, True, False]
