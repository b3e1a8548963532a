"""The report as a command's output, a page and a plot."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from pictures import spotted
from playwright.sync_api import sync_playwright
from problems import clinic, switch

import askwise

pytestmark = pytest.mark.slow
MARKUP = ["<b id=x>a</b>", r"$\frac{$ b", "{{ 7 * 7 }} &amp;"]
CLASSES = ["<i id=y>no</i>", "$yes^$"]


def marked_up(rows, seed):
    cases, y = switch(rows, seed)
    cases = cases.map(["<u id=z>0</u>", '"1"'].__getitem__).set_axis(MARKUP, axis=1)
    return cases, pd.Series(np.array(CLASSES)[y], name="</title><em id=t>")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    askwise.Classifier(method="tree", effort=0.1).fit(*marked_up(500, 0)).save(folder / "model")
    cases, y = marked_up(100, 1)
    cases.assign(outcome=y, site=["north", "south"] * 50).to_csv(folder / "new.csv", index=False)
    return folder


def test_the_command_prints_a_table_or_json(command, folder):
    arguments = ("evaluate", folder / "model", folder / "new.csv", "--target", "outcome", "--by", "site")
    code, text, _ = command(*arguments)
    assert code == 0
    assert all(
        words in " ".join(text.split())
        for words in ("fixed panel", "static order", "buying everything", "north")
    )
    facts = json.loads(command(*arguments, "--json", "--budget", 1, "--metric", "auroc", "--rows", 60)[1])
    assert (facts["operating_point"]["cost"], facts["metrics"][0], facts["rows"]) == (1, "auroc", 60)


def test_the_command_refuses_a_mistake_and_loses_nothing(command, folder):
    before, arguments = (folder / "new.csv").read_bytes(), ("evaluate", folder / "model", folder / "new.csv")
    for more, words in [
        (("--report", folder / "new.csv"), "also an input"),
        (("--report", folder / "none" / "out.html"), "no folder"),
        ((), "--target"),
    ]:
        code, text, error = command(*arguments, *more)
        assert (code, text) == (2, "") and words in error
    assert (folder / "new.csv").read_bytes() == before


def test_the_page_loads_nothing_and_keeps_markup_as_text(command, folder):
    path, requests = folder / "report.html", []
    arguments = ("--target", "outcome", "--by", MARKUP[0], "--report", path, "--confidence", 0.95)
    assert command("evaluate", folder / "model", folder / "new.csv", *arguments)[0] == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        text = page.inner_text("body")
        assert page.inner_text("h1").startswith("Accuracy 100.0% for")
        assert all(name in text for name in [*MARKUP, *CLASSES, "<u id=z>0</u>", "</title><em id=t>"])
        assert page.locator("#x, #y, #z, #t, script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_the_plot_draws_three_curves_and_labels_the_settings(folder):
    from matplotlib import pyplot

    report = askwise.load(folder / "model").evaluate(*marked_up(100, 1), confidence=0.95)
    figure = report.plot()
    pyplot.close(figure)
    (axes,) = figure.axes
    ours, rival, everything = (line for line in axes.lines if line.get_linestyle() != "None")
    facts = report.to_dict()
    for line, curve in [(ours, facts["settings"][0]["curve"]), (rival, facts["saving"]["against"])]:
        points = report.curves[report.curves.curve == curve].sort_values("cost", kind="stable")
        assert line.get_xydata().tolist() == points[["cost", "accuracy"]].values.tolist()
    assert everything.get_ydata()[0] == facts["curves"][-1]["accuracy"]
    assert f"{facts['settings'][0]['value']:g}" in [text.get_text() for text in axes.texts]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    "kind", ["one case", "one class", "empty cells", "no budget", "all free", "a number"]
)
def test_odd_cases_still_give_a_whole_report(fitted, kind):
    cases, disease, severity = clinic(12, seed=1)
    model, options = fitted("tree", kind == "a number"), {}
    if kind in ("one case", "one class"):
        rows = np.flatnonzero(disease == "yes")[: 1 if kind == "one case" else None]
        cases, disease = cases.iloc[rows], disease.iloc[rows]
    elif kind == "empty cells":
        cases = cases.mask(cases.notna())
    elif kind == "no budget":
        options = {"budget": 0}
    elif kind == "all free":
        options = {"catalog": {entry.name: 0 for entry in model.fitted_.layout.catalog.entries}}
    report = model.evaluate(cases, severity if kind == "a number" else disease, by="smoker", **options)
    json.dumps(report.to_dict(), allow_nan=False)
    assert "to match it" not in report.headline
    assert "nan" not in str(report).split() and "Simulated cases, step by step" in report._repr_html_()
    assert ("No case is of class no" in str(report)) == (kind in ("one case", "one class"))


def test_images_are_shown_as_strips_and_give_the_same_figures_when_streamed(monkeypatch):
    images, labels = spotted(130)
    model = askwise.Classifier(method="tree", patch=8).fit(images[:100], labels[:100])
    report = model.evaluate(images[100:], labels[100:], budget=3, real_cases=True)
    assert report._repr_html_().count("data:image/png") == len(report.to_dict()["examples"]) > 0
    assert model.evaluate(images[100:], labels[100:], budget=3).to_dict()["examples"] == []
    monkeypatch.setattr("askwise.evaluation.held_out.NUMBERS_IN_MEMORY", 1)
    assert model.evaluate(images[100:], labels[100:], budget=3, real_cases=True).to_dict() == report.to_dict()
