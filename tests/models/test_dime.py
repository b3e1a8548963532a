import numpy as np
import pytest
from problems import switch
from truth import Joint

import askwise

pytestmark = pytest.mark.slow


def dime(X, y, effort=0.5):
    return askwise.Classifier(method="dime", effort=effort, baseline=False).fit(X, y)


def test_it_asks_the_switch_and_then_only_the_bit_that_matters():
    X, y = switch(2000)
    replayed = dime(X, y).replay(X[:100], min_gain=0.05)
    assert list(replayed["items"]) == list(np.where(X.a[:100], "a|b", "a|c"))
    assert (replayed["prediction"] == y[:100]).all()


def test_its_gains_are_the_enumerated_mutual_information():
    joint = Joint.random(1, columns=4)
    model = dime(*joint.sample(9000), effort=0.25)
    states = [{}, *({name: value} for name in joint.names for value in (0, 1))]
    pairs = [
        (offer.gain, joint.information(offer.item, known))
        for known in states
        for offer in model.advise(known).ranking
    ]
    found, true = np.transpose(pairs)
    assert true.max() > 0.1
    assert np.abs(found - true).mean() < 0.012 and np.corrcoef(found, true)[0, 1] > 0.95
    assert found == pytest.approx(true, abs=0.05)
