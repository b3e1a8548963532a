"""A person who follows the flowchart's own text comes to the answer of the exported model."""

import json
import math
import operator
import re
from collections import deque
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from awkward import MARKUP
from protocols import tree_of

from askwise.estimators import estimator_of
from askwise.export.document import steps_in
from askwise.export.flowchart_text import percent

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")]
NUMBER = r"-?\d[\d.]*(?:e[-+]\d+)?"
OPERATORS = {"≥": operator.ge, ">": operator.gt}


def words_in(element):
    return " ".join(" ".join(element.itertext()).replace("−", "-").split())


def text_of(path):
    return words_in(ElementTree.parse(path).getroot())


class Reader:
    """Knows only what the sheets say. Columns are numbers, and have names of one word."""

    def __init__(self, path):
        self.elements = deque(
            each for each in ElementTree.parse(path).getroot() if each.tag.endswith(("}g", "}text"))
        )
        self.parts = {}
        part = "1"
        while self.elements:
            if self.elements[0].tag.endswith("}g"):
                self.parts.setdefault(part, []).append(self._box())
            elif title := re.fullmatch(r"Part (\d+)", words_in(self.elements.popleft())):
                part = title[1]

    def _box(self):
        text = words_in(self.elements.popleft())
        arrows = {}
        while len(arrows) < 2 * ("?" in text):
            label = words_in(self.elements.popleft()).split()[0]
            arrows[label] = self._box()
        return text, arrows

    def follow(self, row):
        """The items that were had, and the answer for each target."""
        self.known = {}
        text, arrows = self.parts["1"][0]
        while True:
            text = self._joined(text)
            self.known |= {name: row[name] for name in re.findall(r"(\w+) \[", text) if pd.notna(row[name])}
            if reference := re.fullmatch(r"Go to part (\d+), on sheet \d+\.", text):
                text, arrows = self.parts[reference[1]][0]
            elif not arrows:
                return list(self.known), self._ending(text)
            elif (holds := self._holds(re.search(rf"\w+ [≥>] {NUMBER}(?=\?)", text)[0])) is not None:
                text, arrows = arrows["yes" if holds else "no"]
            else:
                assert text.count("If not known") == 1
                if not (way := re.search("If not known, follow “(yes|no)”", text)):
                    return list(self.known), self._last_exception(text, set())
                text, arrows = arrows[way[1]]

    def _joined(self, text):
        """A box that is taller than a sheet has a reference right below it."""
        for boxes in self.parts.values():
            if len(boxes) == 2 and boxes[0][0] == text:
                return f"{text} {self._joined(self.parts[re.search(r'[0-9]+', boxes[1][0])[0]][0][0])}"
        return text

    def _holds(self, condition):
        name, sign, limit = condition.split()
        return OPERATORS[sign](self.known[name], float(limit)) if name in self.known else None

    def _last_exception(self, text, read):
        """The answers in the last sentence on unknown values that applies."""
        found = None
        for names, answers in re.findall(
            r"If ((?:(?!If ).)*?) ?known(?: either|, stop)?: (.*?)\.(?: |$)", text
        ):
            named = read if names.startswith("none") else set(re.findall(r"\w+", names))
            if self.known.keys() & (named | read):
                break
            found = [answer.split(": ")[-1] for answer in answers.split("; ")]
        return found

    def _ending(self, text):
        text = re.sub(r"^Get.*\]|(Mean cost|No case).*", "", text).strip()
        main, *_ = re.split(r" If | Without ", text)
        read = set(re.findall(r"(?:× |if |by )(\w+)", main)) - {"score"}
        if exception := self._last_exception(text, read):
            return exception
        without = re.search(r"Without (.*?), there is no score: (.*?\))", text)
        if without and set(re.findall(r"\w+", without[1])) - {"or"} - self.known.keys():
            return [without[2]]
        if sums := re.findall(rf"\(± (\S+), kept between (\S+) and (\S+)\) is ({NUMBER})([^(]*)", main):
            return [self._number(*parts) for parts in sums]
        if choice := re.search(r", if (.*?): (.*?); otherwise: (.*)", main):
            return [choice[2] if self._holds(choice[1]) else choice[3]]
        if scale := re.search(r", by (\w+): below \S+: (.*?\))", main):
            total = self._total(main)[0] if scale[1] == "score" else self.known[scale[1]]
            reached = [
                band
                for start, band in re.findall(r"from (\S+): (.*?\))", main)
                if round(total, 9) >= float(start)
            ]
            return [[scale[2], *reached][-1]]
        return [answer.split(": ")[-1] for answer in main.split("; ")]

    def _total(self, text):
        total = variance = 0.0
        terms = (
            rf"([-+]) ({NUMBER}) (?:× (\w+)|if ((\w+) [≥>] {NUMBER}))(?: {{({NUMBER})(?: ± ({NUMBER}))?}})?"
        )
        for sign, points, amount, condition, tested, if_unknown, spread in re.findall(terms, text):
            if (amount or tested) in self.known:
                total += float(sign + points) * (self.known[amount] if amount else self._holds(condition))
            else:
                total += float(if_unknown)
                variance += float(spread or 0) ** 2
        return total, variance

    def _number(self, std, low, high, constant, terms):
        total, variance = self._total(terms)
        mean = np.clip(float(constant) + total, float(low), float(high))
        return f"{mean} ± {math.sqrt(float(std) ** 2 + variance)}"


def assert_leads_to_replay(protocol, path, X):
    """With nothing, each item in turn, and several items at random unavailable."""
    gaps = X.mask(np.random.default_rng(0).random(X.shape) < 0.5)
    cases = pd.concat([X, *(X[:20].assign(**{name: np.nan}) for name in X), gaps])
    reader = Reader(path)
    for row, replayed in zip(
        cases.to_dict("records"), protocol.replay(cases).to_dict("records"), strict=True
    ):
        items, answers = reader.follow(row)
        assert "|".join(items) == replayed["items"]
        if "zone" in replayed:
            assert answers[0].startswith(replayed["zone"]) and f"({percent(replayed['p_yes'])})" in answers[0]
        elif "p_yes" in replayed:
            assert answers == [
                f"{replayed['prediction']} ({percent(replayed['p_' + replayed['prediction']])})"
            ]
        else:
            numbers = [value for name, value in replayed.items() if name.startswith(("prediction", "std"))]
            assert [float(number) for each in answers for number in each.split(" ± ")] == pytest.approx(
                numbers
            )


def branching(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 6)).round(1), columns=list("abcdef"))
    inner = np.where(X.b > 0, 2 * X.c + X.d, np.where(X.e > 0, 3, -2 * X.f))
    return X, pd.Series(
        np.where(X.a > 0.3, inner, 2 * X.e - 1 + 4 * (X.d > 1)) + 0.3 * rng.normal(size=rows), name="y"
    )


def guessing(node):
    """The same tree, with every unknown value sent along a branch."""
    return replace(node, children=tuple(map(guessing, node.children[:2])), if_unknown=node.if_unknown % 2)


@pytest.mark.parametrize(
    "options", [{}, {"rule_out": 0.05, "rule_in": 0.9}, None], ids=["classes", "zones", "number"]
)
def test_its_text_leads_to_the_answer_whatever_is_unavailable(options, tmp_path):
    X, y = branching(1500)
    if options is not None:
        y = (y > 1).map({True: "yes", False: "no"})
    path = tmp_path / "p.svg"
    protocol = tree_of(X, y).export(X, y, path, budget=4, **options or {})
    assert_leads_to_replay(protocol, path, X[:100])

    fitted = protocol.fitted_
    model = replace(fitted.advisor.model, root=guessing(fitted.advisor.model.root))
    estimator_of(replace(fitted, advisor=replace(fitted.advisor, model=model))).export(X, y, path)
    assert "either" in text_of(path)
    assert_leads_to_replay(
        estimator_of(replace(fitted, advisor=replace(fitted.advisor, model=model))), path, X[:100]
    )


@pytest.mark.parametrize("max_leaves", [1, 12])
def test_nobody_is_ruled_out_for_lack_of_the_test_that_decides(max_leaves, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3)).round(1), columns=["hormone", "age", "size"])
    is_sick = (X["hormone"] + 0.2 * X["age"] > 1.3) | ((X["hormone"] < 0) & (X["size"] > 2.3))
    y = is_sick.map({True: "yes", False: "no"}).rename("sick")
    protocol = tree_of(X, y).export(
        X, y, tmp_path / "p.svg", max_leaves=max_leaves, rule_out=0.02, rule_in=0.9
    )
    assert (protocol.replay(X)["zone"] == "low").mean() > 0.5
    assert "low" not in set(protocol.replay(X.assign(hormone=np.nan))["zone"])
    assert_leads_to_replay(protocol, tmp_path / "p.svg", X[:40])
    zones = "A risk is the chance that sick is yes. Low risk is at most 2%. High risk is at least 90%."
    assert zones in text_of(tmp_path / "p.svg")


@pytest.mark.parametrize(("targets", "max_leaves"), [(8, 12), (48, 2)])
def test_a_long_chart_breaks_between_boxes(targets, max_leaves, tmp_path):
    X, y = branching(600)
    slopes = np.random.default_rng(0).normal(size=(6, targets))
    Y = (X @ slopes).add(3 * y, axis=0).add_prefix("score")
    protocol = tree_of(X, Y, effort=0.01).export(X, Y, tmp_path / "p.svg", max_leaves=max_leaves, min_gain=0)
    svg = ElementTree.parse(tmp_path / "p.svg").getroot()
    sheets = int(svg.get("height").removesuffix("mm")) / 297
    assert sheets > 1 and f"Sheet {sheets:g} of {sheets:g}" in words_in(svg)
    sheet_height = float(svg.get("viewBox").split()[3]) / sheets
    for frame in svg.findall("{*}g/{*}rect"):
        assert float(frame.get("y")) % sheet_height + float(frame.get("height")) < sheet_height
    titles = {each.text: float(each.get("y")) // sheet_height + 1 for each in svg.findall("{*}text")}
    for part, sheet in re.findall(r"Go to part (\d+), on sheet (\d+)", words_in(svg)):
        assert titles[f"Part {part}"] == int(sheet)
    assert_leads_to_replay(protocol, tmp_path / "p.svg", X[:20])


def test_it_is_one_page_of_plain_text(export):
    svg = ElementTree.fromstring(export.text("p.svg"))
    assert (svg.get("width"), svg.get("height")) == ("210mm", "297mm")
    tags = {element.tag.partition("}")[2] for element in svg.iter()}
    assert tags <= {"svg", "defs", "marker", "path", "rect", "g", "text"}
    text = words_in(svg)
    assert "Do you smoke? (smoker) [1]" in text
    leaves = 1 + sum("test" in step for step in steps_in(json.loads(export.text("p.json"))["start"]))
    assert text.count("Mean cost") + text.count("No case") == leaves + 1


def test_it_has_the_codebook_s_units_and_labels_and_the_bounds_of_far_values(exports):
    export = exports("number")
    text = text_of(export.folder / "p.svg")
    assert "× 体温 in °C" in text
    assert f"for each step of {MARKUP} above Never" in text
    schema = export.protocol.fitted_.schema
    low, high = re.search(
        rf"no zone or guarantee holds. The bounds:.* sugar ({NUMBER}) to ({NUMBER})", text
    ).groups()
    assert (float(low), float(high)) == schema.columns[schema.number_of("sugar")].plausible


def test_it_names_a_fee_beside_the_item_that_needs_it(tmp_path):
    X = pd.DataFrame({"crp": np.arange(60.0) / 2})
    catalog = [
        {"item": "draw", "cost": 30, "question": "Blood draw"},
        {"item": "crp", "cost": 2, "requires": "draw"},
    ]
    tree_of(X, X["crp"] > 14.7, catalog, effort=0.01).export(X, X["crp"] > 14.7, tmp_path / "p.svg")
    assert "crp [2 + Blood draw]" in text_of(tmp_path / "p.svg")
    assert "The fee for Blood draw is 30, paid only once." in text_of(tmp_path / "p.svg")


def test_an_ending_on_a_column_of_zeros_and_ones_reads_as_a_condition(tmp_path):
    X = pd.DataFrame({"surgery": np.arange(200) % 2})
    y = pd.Series(np.where(X["surgery"], "ill", "well"), name="state")
    tree_of(X, y, effort=0.01).export(X, y, tmp_path / "p.svg", max_leaves=1)
    assert re.search(r"state, if surgery is 1: ill \(.*?\); otherwise: well", text_of(tmp_path / "p.svg"))
