"""A model recognises a set of its training rows, and its file gives no single one away."""

import itertools
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.metrics import roc_auc_score

import askwise
from askwise._store.overlap import RowSketch, hashes_of_rows


def rows(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 3))


def test_two_hundred_training_rows_are_recognised_and_new_rows_are_not():
    for seed in range(40):
        training = rows(600, seed)
        sketch = RowSketch.of(training)
        assert sketch.share(hashes_of_rows([training[:200]])) > 0.5
        assert not sketch.share(hashes_of_rows([rows(200, 1000 + seed)]))


def test_a_small_table_is_recognised_as_a_whole_in_any_order():
    training = rows(20, 0)
    assert RowSketch.of(training).share(hashes_of_rows([training[::-1]])) == 1


@pytest.mark.parametrize("columns", [2, 6, 9, 12])
def test_new_cases_that_equal_training_rows_by_chance_are_not_taken_for_them(columns):
    rng = np.random.default_rng(columns)
    sketch = RowSketch.of(rng.integers(2, size=(1000, columns)))
    assert not any(sketch.share(hashes_of_rows([rng.integers(2, size=(2000, columns))])) for _ in range(20))


def test_a_block_of_training_rows_is_left_out_and_a_shuffle_leaves_nothing():
    for seed in range(20):
        training = rows(500, seed)
        sketch = RowSketch.of(training)
        hashes = hashes_of_rows([rows(300, 100 + seed), training, rows(300, 200 + seed)])
        is_new = sketch.new_rows(hashes)
        assert is_new[300:800].sum() <= 0.03 * is_new.sum()
        assert not sketch.new_rows(np.random.default_rng(seed).permutation(hashes)).any()
    assert is_new.sum() > 400


def test_the_best_guess_at_who_was_in_training_is_little_better_than_chance():
    people = np.array(list(itertools.product(range(20, 80), range(150, 190), range(50, 100, 2))), float)
    members = np.random.default_rng(0).permutation(len(people))[:300]
    evidence = RowSketch.of(people[members])._matches(hashes_of_rows([people]))
    is_member = np.isin(np.arange(len(people)), members)
    assert roc_auc_score(is_member, evidence) < 0.7
    assert is_member[np.argsort(-evidence)[:300]].sum() < 10


def stored_numbers(path):
    body = Path(path).read_bytes()[struct.calcsize("<8sI32s") :]
    arrays = safetensors.numpy.load(body).values()
    return np.concatenate([array.ravel() for array in arrays if array.dtype == np.uint32] or [[]])


def test_no_file_holds_a_hash_of_a_row_even_if_it_did_when_it_was_loaded(tmp_path):
    cases = pd.DataFrame(rows(300, 0).round(1), columns=list("abc"))
    askwise.Classifier(method="tree", baseline=False).fit(cases, cases["a"] + cases["b"] > 0).save(
        tmp_path / "new"
    )
    assert not np.isin(hashes_of_rows([cases.to_numpy()]), stored_numbers(tmp_path / "new")).any()

    old = Path(__file__).parents[1] / "saved" / "tree.askwise"
    model = askwise.load(old)
    model.save(tmp_path / "again")
    hashes = stored_numbers(old)
    assert len(hashes) > 100 and not np.isin(hashes, stored_numbers(tmp_path / "again")).any()
    assert model.fitted_.seen_rows[0].share(hashes) > 0.5
