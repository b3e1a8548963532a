"""A user's own method: the one in docs/contributing.md, as a class and as a file in models/."""

import importlib
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from problems import CLINIC_PRICES, clinic
from sklearn.base import clone

import askwise
from askwise import models
from askwise.models.base import GreedyModel

MANUAL = (Path(__file__).parents[2] / "docs/contributing.md").read_text()
X, _, SEVERITY = clinic(150, empty=0.05)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("method")
    (folder / "gaussian.py").write_text(re.search(r"^```python\n(.*?)^```", MANUAL, re.S | re.M)[1])
    return folder


@pytest.fixture
def gaussian(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("gaussian").Gaussian
    sys.modules.pop("gaussian", None)


def fit(method):
    return askwise.Regressor(CLINIC_PRICES, method, horizon=1, baseline=False).fit(X, SEVERITY)


@pytest.mark.slow
def test_it_works_as_one_file_in_the_package(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "__path__", [*models.__path__, str(folder)])
    fit("gaussian").save(tmp_path / "model")
    cases, _, severity = clinic(1000, seed=1)
    replayed = askwise.load(tmp_path / "model").replay(cases, budget=30)
    assert replayed["cost"].max() <= 30 and replayed["prediction"].corr(severity) > 0.8


def test_a_class_is_saved_pickled_and_cloned(gaussian, tmp_path):
    model = fit(gaussian)
    model.save(tmp_path / "model")
    loaded = askwise.load(tmp_path / "model", method=gaussian)
    assert loaded.info()["method"] == "Gaussian"
    for copy in (loaded, pickle.loads(pickle.dumps(model)), clone(loaded).fit(X, SEVERITY)):
        np.testing.assert_array_equal(copy.predict(X[:5]), model.predict(X[:5]))


def test_a_file_never_imports_the_class(gaussian, tmp_path):
    fit(gaussian).save(tmp_path / "model")
    del sys.modules["gaussian"]
    for given in (None, models.method_named("tree")):
        with pytest.raises(askwise.AskwiseError, match=r"load\(path, method=Gaussian\)"):
            askwise.load(tmp_path / "model", method=given)
    assert "gaussian" not in sys.modules


def test_mistakes_in_a_class_are_named(gaussian, tmp_path):
    class Unfinished(GreedyModel):
        pass

    class Unsavable(gaussian):
        def to_record(self):
            return {"columns": {1, 2}}

    with pytest.raises(askwise.AskwiseError, match="Unfinished must also define 'fit'"):
        fit(Unfinished)
    with pytest.raises(askwise.AskwiseError, match="subclass of askwise.models.base.Model"):
        fit(dict)
    unsavable = fit(Unsavable)
    assert unsavable.advise({}).model_id == "unsaved"
    with pytest.raises(askwise.AskwiseError, match="cannot hold a set"):
        unsavable.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
