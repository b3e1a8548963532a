"""What is read from one record of paths equals a replay of its own."""

import numpy as np
import pytest
from problems import clinic
from threadpoolctl import threadpool_limits

from askwise.policy.paths import Paths
from askwise.policy.replay import replay

X = clinic(80, seed=2, empty=0.2)[0]
CUT_SHORT = [{"confidence": 0.8}, {"min_gain": 0.01}, {"rule_out": 0.2, "rule_in": 0.7}, {"mean_cost": 25}]
REPLAYED = [{"budget": 4}, {"budget": 35}, {"budget": 70, "confidence": 0.9}, {"rounds": 2, "min_gain": 0.01}]


def assert_same(found, expected):
    for name, array in vars(expected).items():
        np.testing.assert_allclose(getattr(found, name), array, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("method", ["auto", "mixture", "panel", "tree"])
def test_every_setting_is_read_off_or_replayed_from_where_it_differs(fitted, method):
    model = fitted(method).fitted_
    cases = model.cases(X)
    parts = [cases[:30], cases[30:]]
    paths = Paths.of(model.advisor, parts, model.policy({}).without_rules())
    for options in CUT_SHORT + REPLAYED:
        policy = model.policy(options)
        expected = replay(model.advisor, [cases], policy)
        assert_same(paths.outcome(model.advisor, parts, policy), expected)
        if paths.covers(policy):
            ends = paths.ends(policy)
            np.testing.assert_allclose(paths.after(ends), expected.prediction, atol=1e-5)
            np.testing.assert_allclose(paths.bills(ends), expected.cost)
            assert (paths.incomplete[np.arange(len(X)), ends] == expected.incomplete).all()
    assert [paths.covers(model.policy(options)) for options in CUT_SHORT[:3] + REPLAYED] == [True] * 3 + [
        False
    ] * 4


def test_a_replay_is_the_same_on_any_number_of_cores(fitted):
    model = fitted("mixture").fitted_
    cases = model.cases(X)
    parts = [cases[start : start + 7] for start in range(0, len(X), 7)]
    policy = model.policy({"order": "random", "budget": 30})
    outcomes = []
    for threads in (1, 2):
        with threadpool_limits(threads, "openmp"):
            outcomes.append(replay(model.advisor, parts, policy))
    assert_same(*outcomes)
