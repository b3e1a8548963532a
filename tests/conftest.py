import functools
import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from problems import CLINIC_PRICES, TABLE_METHODS, clinic

import askwise
from askwise.models import method_names

QUICK_METHODS = ("mixture", "panel", "tree")


def pytest_collection_modifyitems(items):
    """A test that runs for each method is slow for those that train a network."""
    for item in items:
        method = item.callspec.params.get("method") if hasattr(item, "callspec") else None
        if method in method_names() and method not in QUICK_METHODS:
            item.add_marker(pytest.mark.slow)


@functools.cache
def _fitted(method, numeric=False):
    X, disease, severity = clinic(400, empty=0.05)
    kind = askwise.Regressor if numeric else askwise.Classifier
    return kind(CLINIC_PRICES, method, effort=0.05).fit(X, severity if numeric else disease)


@pytest.fixture(scope="session")
def fitted():
    """fitted(method, numeric=False): a model of the clinic table, fitted once and shared."""
    return _fitted


@pytest.fixture(params=TABLE_METHODS)
def method(request):
    return request.param


@pytest.fixture
def command(capsys):
    """Run the command line in this process. Returns the exit code, standard output and standard error."""
    from askwise.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code or 0, *capsys.readouterr()

    return run
