"""The public names: their docstrings, their examples, the reference page, and what the release promised."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import askwise

SOURCE = Path(askwise.__file__).parent
REFERENCE = (Path(__file__).parent.parent / "docs/reference.md").read_text()
WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text()
]
METHODS = {
    name: member
    for kind in (askwise.Regressor, askwise.Classifier)
    for name, member in inspect.getmembers(kind, inspect.isfunction)
    if not name.startswith("_") and member.__module__.startswith("askwise")
}
RELEASED = {
    "askwise:Classifier": "catalog method horizon ordered effort device random_state patch options baseline",
    "askwise:Regressor": "catalog method horizon ordered effort device random_state patch options baseline",
    "askwise:Classifier.fit": "self X y",
    "askwise:Classifier.advise": "self known * bought unavailable free explain",
    "askwise:Classifier.acquire": "self fetch * known bought unavailable free",
    "askwise:Classifier.replay": "self X",
    "askwise:Classifier.evaluate": "self X y * by metric rows",
    "askwise:Classifier.calibrate": (
        "self X y * max_error sensitivity positive max_false_alarms coverage mean_cost level"
    ),
    "askwise:Classifier.box": "self item shape",
    "askwise:Classifier.save": "self path",
    "askwise:Regressor.predict": "self X return_std",
    "askwise:load": "path",
    "askwise.errors:AskwiseError": "message field",
    "askwise.models.base:Layout": "levels classes catalog horizon ordered",
    "askwise:learn_graph": "X y * model test task effort random_state",
    "askwise:Advice": (
        "item columns question ranking prediction bought spent stop proba std prediction_set interval "
        "guarantee explanation"
    ),
    "askwise.data.tables:Reading": "separator decimal encoding sheet dates categorical",
    "askwise.data.tables:read_table": "source reading expect verbatim",
    "askwise.server:create_app": "model token",
    "askwise.models.base:Problem": "layout values target train valid effort seed device options",
}
"""Import paths of the first release, with their parameters. Those after * are given by name."""


def public_callables():
    exported = [getattr(askwise, name) for name in askwise.__all__]
    plain = [found for found in exported if callable(found) and found.__module__ != "askwise.errors"]
    return [*plain, *METHODS.values()]


@pytest.mark.parametrize("public", public_callables(), ids=lambda public: public.__name__)
def test_a_docstring_has_every_parameter_and_an_example(public):
    text = inspect.getdoc(public)
    headings = re.findall(r"^([\w*, ]+?)(?: : .*)?$", text, re.MULTILINE)
    described = {name.strip("* ") for heading in headings for name in heading.split(",")}
    parameters = {name for name in inspect.signature(public).parameters if not name.startswith("_")}
    assert parameters - {"self"} <= described
    assert ">>> " in text


def run_example(example, names):
    """The names that it leaves behind."""
    example.globs = names.copy()
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(example, clear_globs=False).failed, example.name
    return example.globs


@pytest.fixture(scope="module")
def first_example():
    """Every other example may go on from that of `Classifier`."""
    return run_example(doctest.DocTestFinder(recurse=False).find(askwise.Classifier)[0], {})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings_run(module, first_example, tmp_path, monkeypatch):
    """Those of a class come first, and its methods go on with the names that they made."""
    monkeypatch.chdir(tmp_path)
    examples = [
        found for found in doctest.DocTestFinder().find(importlib.import_module(module)) if found.examples
    ]
    assert examples
    names = first_example
    for example in sorted(examples, key=lambda example: example.name.count(".")):
        documented = pkgutil.resolve_name(example.name)
        left = run_example(example, names | {example.name.rpartition(".")[2]: documented})
        names = left if inspect.isclass(documented) else names


def test_the_reference_lists_every_public_name():
    assert {*askwise.__all__, *METHODS} <= set(re.findall(r"\w+", REFERENCE))
    for path in re.findall(r"askwise(?:\.\w+)+", REFERENCE):
        pkgutil.resolve_name(path)


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_call_still_binds(path):
    positional, _, named = (part.split() for part in RELEASED[path].partition("*"))
    bound = inspect.signature(pkgutil.resolve_name(path)).bind(*positional, **{name: name for name in named})
    assert bound.arguments == {name: name for name in positional + named}
