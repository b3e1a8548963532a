"""A protocol finds the right tree, obeys the catalog and the policy, and is a model like any other."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from awkward import CODEBOOK, PRICES, awkward
from problems import CLINIC_PRICES, clinic, switch
from protocols import tree_of
from scipy import special
from truth import Joint

import askwise
from askwise import AskwiseError, AskwiseWarning
from askwise._store.overlap import hashes_of_rows
from askwise.export.distillation import distil
from askwise.export.distillation.features import roundest
from askwise.export.document import document_of, steps_in
from askwise.export.losses import leaf_count

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:A column gives the target")]


def start_of(protocol):
    return document_of(protocol.fitted_)["start"]


def paths_of(protocol, X):
    return protocol.replay(X)["items"].str.split("|")


@pytest.fixture(scope="module")
def clinic_model():
    X, disease, _ = clinic(400, empty=0.05)
    return tree_of(X, disease, CLINIC_PRICES), X, disease


@pytest.fixture(scope="module")
def awkward_model():
    X, _, number = awkward(400, empty=0.05)
    return tree_of(X, number, PRICES, codebook=CODEBOOK), X, number


# Distillation


def test_it_asks_for_the_item_that_says_where_to_look():
    X, y = switch(600)
    protocol = tree_of(X, y).export(X, y, budget=2, max_leaves=2)
    replayed = protocol.replay(X)
    assert (replayed["prediction"] == y).all()
    assert (replayed["items"] == np.where(X.a, "a|b", "a|c")).all()


@pytest.mark.parametrize("seed", range(2))
def test_it_comes_close_to_the_best_policy(seed):
    joint = Joint.random(seed)
    X, y = joint.sample(4000)
    protocol = tree_of(X, y).export(X, y, budget=3, max_leaves=8)
    assert joint.loss_of(protocol) <= joint.least_loss(3, greedy=True) + 0.01


@pytest.mark.parametrize("matters_alone", [True, False])
def test_a_threshold_is_round_where_that_costs_nothing(matters_alone):
    """The widest gap has its middle at 139. In a score the threshold is a cut, and otherwise a test."""
    rng = np.random.default_rng(0)
    level = np.r_[rng.uniform(80, 137, 200), rng.uniform(141, 190, 200)]
    X = pd.DataFrame({"level": level, "kind": rng.choice(["a", "b"], 400), "size": rng.random(400)})
    y = np.where(level > 140, matters_alone | (X["size"] > 0.3), (X["kind"] == "a") & (not matters_alone))
    protocol = tree_of(X, y).export(X, y, max_leaves=2, min_gain=0)
    on_either_side = pd.DataFrame({"level": [139.99, 140.01], "kind": "b", "size": 0.9})
    assert protocol.predict(on_either_side).tolist() == [False, True]


def test_round_dates_and_times():
    new_year = float(np.datetime64("2024-01-01").astype(int))
    assert roundest(new_year - 40, new_year + 100, "date") == new_year
    assert roundest(new_year + 10, new_year + 40, "date") == new_year + 31
    assert roundest(13.1, 13.3, "time") == 13.25
    assert roundest(100, 130, "duration") == 120


def test_single_precision_tenths_keep_their_threshold(tmp_path):
    X = pd.DataFrame({"x": (np.random.default_rng(0).integers(30, 90, 600) / 10).astype(np.float32)})
    y = X["x"] >= np.float32(5.7)
    tree_of(X, y).export(X, y, tmp_path / "p.svg")
    assert "x ≥ 5.7" in (tmp_path / "p.svg").read_text(encoding="utf-8")


def test_a_sum_is_written_as_its_score():
    X = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (500, 6)), columns=list("abcdef"))
    y = 10.0 + X.a + X.b - 2 * X.c
    model = askwise.Regressor(method="panel", effort=0.1, baseline=False).fit(X, y)
    start = start_of(model.export(X, y, min_gain=0))
    [score] = start["scores"]
    assert {term["column"]: term["per_unit"] for term in score["terms"]} == {"a": 1, "b": 1, "c": -2}
    assert score["constant"] == 10


def test_the_spread_is_that_of_the_errors(awkward_model):
    model, X, y = awkward_model
    new_X, _, new_y = awkward(1000, seed=1, empty=0.05)
    replayed = model.export(X, y, max_leaves=4, min_gain=0).replay(new_X)
    standardised = (replayed["prediction"] - new_y) / replayed["std"]
    assert standardised.std() == pytest.approx(1, abs=0.15)


def test_noise_gets_no_tree():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 10)))
    y = rng.random(400) < 0.3
    model = askwise.Classifier(method="panel", effort=0.1, horizon=2, baseline=False).fit(X, y)
    assert len(steps_in(start_of(model.export(X, y, max_leaves=32, min_gain=0)))) == 1


def test_held_out_rows_choose_the_penalty(monkeypatch):
    """Under a first penalty that is too heavy, a checkerboard gets a lighter one and noise does not."""
    monkeypatch.setattr("askwise.export.distillation._PENALTY", 10.0)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1000, 2)), columns=["a", "b"])
    board = (X.a > 0.3) ^ (X.b > 0.6)
    for y, is_lighter in ((board ^ (rng.random(1000) < 0.3), True), (rng.random(1000) < 0.5, False)):
        fitted = tree_of(X, y).fitted_
        data = replace(fitted.labelled(X, y), data=fitted.cases(X))
        full_effort = replace(fitted, simulator=None, settings=fitted.settings | {"effort": 1.0})
        [protocol], _ = distil(full_effort, data, fitted.policy({"min_gain": 0}), [4])
        [untuned], _ = distil(fitted, data, fitted.policy({"min_gain": 0}), [4])
        assert (leaf_count(protocol) > leaf_count(untuned) == 1) == is_lighter


def test_a_higher_min_gain_buys_less(clinic_model):
    model, X, y = clinic_model
    costs = [model.export(X, y, min_gain=gain).replay(X)["cost"].mean() for gain in (1e-4, 0.02, 10)]
    assert costs[0] > costs[1] > costs[2] == 0


def test_it_spends_about_the_mean_cost(awkward_model):
    model, X, y = awkward_model
    for aim in (6, 10):
        bill = model.export(X, y, mean_cost=aim, max_leaves=6).replay(X)["cost"].mean()
        assert abs(bill - aim) < 1  # A list of items gets dearer by whole items, and the cheapest costs 1.


def test_weights_change_the_answer():
    X = pd.DataFrame({"x": [0, 1] * 200})
    y = np.tile([0, 0, 0, 0, 0, 0, 1, 1], 50)
    weights = np.where(y, 9.0, 1.0)
    model = askwise.Classifier(method="tree", baseline=False).fit(X, y, sample_weight=weights)
    assert model.export(X, y, sample_weight=weights).advise({"x": 0}).proba[1] == pytest.approx(
        0.75, abs=0.03
    )


# The catalog and the policy


@pytest.mark.parametrize(
    "policy",
    [
        {"budget": 6},
        {"rounds": 1, "budget": 9},
        {"rounds": 2},
        {"rounds": 3, "per_round": 2},
        {"max_std": 20},
    ],
)
def test_it_obeys_the_catalog_and_the_policy(awkward_model, policy):
    model, X, y = awkward_model
    protocol = model.export(X, y, max_leaves=5, **policy)
    cases = awkward(200, seed=1, empty=0.2)[0]
    cases["cigarettes"] = 10
    replayed = protocol.replay(cases)
    assert replayed["cost"].max() <= policy.get("budget", np.inf)
    assert (replayed["stop"] == "no_gain").all()
    if "rounds" in policy:
        assert replayed["rounds"].max() <= policy["rounds"]
    assert len(protocol.advise().items) <= policy.get("per_round", 99 if "rounds" in policy else 1)
    for path, smoker in zip(paths_of(protocol, cases), cases["smoker"], strict=True):
        assert ("smoker" in path) == pd.notna(smoker)
        assert "cigarettes" not in path or smoker
        assert "biopsy" not in path or path.index("体温") < path.index("biopsy")


def test_a_panel_takes_the_place_of_its_parts():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    y = 3 * X.a + X.b
    catalog = [{"item": "a", "cost": 1}, {"item": "both", "cost": 3, "columns": "a|b"}]
    replayed = tree_of(X, y, catalog).export(X, y, max_leaves=1, min_gain=0).replay(X)
    assert set(replayed["items"]) == {"both"}
    assert np.corrcoef(replayed["prediction"], y)[0, 1] > 0.99


def test_time_steps_come_in_order():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=["t0", "t1", "t2", "t3"])
    y = np.where(X.t2 > 0, X.t0, X.t3) + X.t2
    model = askwise.Regressor(method="eddi", ordered=True, effort=0.01, baseline=False).fit(X, y)
    paths = paths_of(model.export(X, y, max_leaves=4, min_gain=0), X)
    assert all(path == sorted(path) for path in paths)
    assert max(map(len, paths)) > 1


def test_compulsory_items_must_fit_the_budget(awkward_model):
    model, X, y = awkward_model
    with pytest.raises(AskwiseError, match="always"):
        model.export(X, y, budget=0.5)


def test_zones_and_error_costs_stay_with_the_protocol(clinic_model):
    model, X, y = clinic_model
    zoned = model.export(X, y, max_leaves=3, rule_out=0.2, rule_in=0.8).replay(X)
    assert ((zoned["zone"] == "low") == (zoned["p_yes"] <= 0.2)).all()
    assert {"low", "high"} <= set(zoned["zone"])
    careful = model.export(X, y, max_leaves=3, error_costs={"yes": 900, "no": 100}).replay(X)
    assert ((careful["prediction"] == "yes") == (careful["p_yes"] > 0.1)).all()


@pytest.mark.parametrize(
    "option",
    [
        {"min_items": 3},
        {"audit": 0.1},
        {"order": "static"},
        {"seed": 1},
        {"stake": 2.0, "error_costs": {"yes": 9, "no": 1}},
        {"graph": [("pain", "disease")]},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_it_cannot_keep_is_refused(clinic_model, option):
    model, X, y = clinic_model
    with pytest.raises(AskwiseError, match=f"cannot keep {next(iter(option))}"):
        model.export(X, y, **option)


def test_it_never_asks_for_what_is_unavailable(awkward_model):
    model, X, y = awkward_model
    with pytest.raises(AskwiseError, match="no column '体温'"):
        model.export(X.drop(columns="体温"), y, min_gain=0)
    protocol = model.export(
        X.drop(columns="体温"), y, max_leaves=3, min_gain=0, unavailable=["体温", "smoker"]
    )
    items = {item["item"] for item in document_of(protocol.fitted_)["items"]}
    assert items and items.isdisjoint({"体温", "biopsy", "smoker", "cigarettes"})


def test_a_table_in_another_unit_is_refused(clinic_model):
    model, X, y = clinic_model
    with pytest.raises(AskwiseError, match="another unit"):
        model.export(X.assign(sugar=X["sugar"] * 1000), y)


def test_it_finds_as_much_of_a_rare_class_as_the_calibrated_model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(9000, 2)), columns=["a", "b"])
    y = 1.5 * X.a + X.b + rng.logistic(size=9000) > 4
    model = askwise.Classifier(method="mixture", effort=0.05, baseline=False).fit(X[:3000], y[:3000])
    model = model.calibrate(X[3000:6000], y[3000:6000], sensitivity=0.9, positive=True)
    with pytest.warns(AskwiseWarning, match="no guarantee"):
        protocol = model.export(X[:3000], y[:3000], max_leaves=3, test=(X[6000:], y[6000:]))
    flagged = protocol.predict(X[6000:])
    assert flagged[y[6000:]].mean() > 0.9 - 3 * np.sqrt(0.9 * 0.1 / y[6000:].sum())
    assert flagged.mean() < 0.7
    assert protocol.losses_.table["sensitivity"][2] == pytest.approx(flagged[y[6000:]].mean())


# A model like any other


def test_it_is_saved_evaluated_and_the_same_each_time(clinic_model, tmp_path):
    model, X, y = clinic_model
    protocol = model.export(X, y, tmp_path / "p.askwise", budget=25, max_leaves=4)
    loaded = askwise.load(tmp_path / "p.askwise")
    pd.testing.assert_frame_equal(loaded.replay(X), protocol.replay(X))
    compared = model.export(X, y, budget=25, max_leaves=4, test=(X[:50], y[:50]))
    assert loaded.info()["id"] == compared.info()["id"] != model.info()["id"]
    new_X, new_y, _ = clinic(200, seed=1)
    assert loaded.evaluate(new_X, new_y).headline
    last = loaded.acquire(lambda item: _reply(new_X, item))
    assert last.prediction == loaded.replay(new_X[:1])["prediction"][0]


def _reply(X, item):
    columns = ["cholesterol", "hdl"] if item == "lipid_panel" else [item]
    return X.iloc[0][columns].to_dict()


@pytest.mark.parametrize(
    "goal",
    [{"max_error": 0.35}, {"sensitivity": 0.9, "positive": "yes"}, {"coverage": 0.9}, {"mean_cost": 100}],
)
def test_calibration_keeps_its_paths(clinic_model, goal):
    model, X, y = clinic_model
    protocol = model.export(X, y, rounds=2, budget=35, max_leaves=4)
    new_X, new_y, _ = clinic(500, seed=1)
    certified = protocol.calibrate(new_X, new_y, **goal)
    kept = ["items", "cost", "rounds", "p_yes"]
    pd.testing.assert_frame_equal(certified.replay(new_X)[kept], protocol.replay(new_X)[kept])
    assert document_of(certified.fitted_)["guarantee"] == certified.advise().guarantee


def test_calibration_cannot_change_its_paths(clinic_model):
    model, X, y = clinic_model
    protocol = model.export(X, y, max_leaves=4, min_gain=0)
    new_X, new_y, _ = clinic(500, seed=1)
    for goal in ({"mean_cost": 1}, {"max_error": 0.01}, {"max_error": 0.4, "budget": 2}):
        with pytest.raises(AskwiseError, match="protocol"):
            protocol.calibrate(new_X, new_y, **goal)


def test_calibration_knows_the_rows_that_it_was_distilled_on(clinic_model):
    model, _, _ = clinic_model
    X, y, _ = clinic(300, seed=1)
    with pytest.raises(AskwiseError, match="train"):
        model.export(X, y, max_leaves=2, min_gain=0).calibrate(X, y, coverage=0.9)


def test_its_file_gives_no_training_row_away(clinic_model, tmp_path):
    model, _, _ = clinic_model
    X, y, _ = clinic(300, seed=1)
    model.export(X, y, tmp_path / "p.askwise", max_leaves=2)
    content = (tmp_path / "p.askwise").read_bytes()
    hashes = hashes_of_rows([model.fitted_.cases(X).values])
    assert sum(each.tobytes() in content for each in hashes) <= 1


def approved(loans):
    return special.expit(3 * loans["debt"] - 2 * loans["income"]).to_numpy()


def test_the_export_of_an_approved_model_needs_no_outcomes_and_says_that_it_approximates(command, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=["debt", "income", "age"])
    X[:400].to_csv(tmp_path / "loans.csv", index=False)
    model = askwise.Classifier(method="tree", predictor=approved, effort=0.05, baseline=False).fit(X[:400])
    model.save(tmp_path / "m.askwise")
    options = ["--predictor", f"{__name__}:approved", "--max-leaves", 1, "--budget", 2]
    code, printed, _ = command(
        "export", tmp_path / "m.askwise", tmp_path / "loans.csv", "-o", tmp_path / "p.askwise", *options
    )
    assert code == 0 and "agreement" in printed and "approximates an approved model" in printed

    protocol = askwise.load(tmp_path / "p.askwise")
    assert (protocol.predict(X[400:]) == (approved(X[400:]) > 0.5)).mean() > 0.95
    paths = [tmp_path / f"p.{suffix}" for suffix in ("json", "sql", "js", "html", "svg")]
    protocol.export(X, output=paths)
    for text in [protocol.info()["approximation"], *(path.read_text(encoding="utf-8") for path in paths)]:
        assert "approximates an approved model" in text


# What was lost


def test_the_losses_on_test_cases_are_those_of_a_replay(clinic_model):
    model, X, y = clinic_model
    new_X, new_y, _ = clinic(200, seed=1)
    protocol = model.export(X, y, max_leaves=4, budget=30, test=(new_X, new_y))
    table = protocol.losses_.table
    assert table["max_leaves"].tolist()[1:] == [1, 2, 4, 8]
    for row, replayed in ((0, model.replay(new_X, budget=30)), (3, protocol.replay(new_X))):
        assert table["accuracy"][row] == pytest.approx((replayed["prediction"] == new_y).mean())
        assert table["cost"][row] == pytest.approx(replayed["cost"].mean())


def test_cross_validation_does_not_reward_memory():
    """Each patient has four equal rows and a random outcome, so only a leak could beat a coin."""
    rng = np.random.default_rng(0)
    patient = np.arange(200).repeat(4)
    X = pd.DataFrame(rng.normal(size=(200, 4))[patient])
    y = (rng.random(200) < 0.5)[patient]
    model = tree_of(X, y)
    assert model.score(X, y) > 0.7
    table = model.export(X, y, max_leaves=2, compare=True, groups=patient).losses_.table
    assert (table["accuracy"] < 0.5 + 3 * 0.5 / np.sqrt(200)).all()


# The command


@pytest.fixture(scope="module")
def folder(clinic_model, tmp_path_factory):
    model, X, y = clinic_model
    folder = tmp_path_factory.mktemp("export")
    model.save(folder / "model.askwise")
    X.assign(disease=y).to_csv(folder / "cases.csv", index=False)
    return folder


def test_the_command_prints_the_losses_and_writes_each_form(command, folder):
    inputs = [folder / "model.askwise", folder / "cases.csv"]
    outputs = ["-o", folder / "p.askwise", "-o", folder / "p.json"]
    code, printed, _ = command("export", *inputs, *outputs, "--max-leaves", 2, "--budget", 10)
    assert code == 0
    assert "By cross-validation" in printed and "the full model" in printed and "--max-leaves 4" in printed

    code, printed, _ = command(
        "export", folder / "p.askwise", folder / "cases.csv", "-o", folder / "again.json"
    )
    assert (folder / "again.json").read_text() == (folder / "p.json").read_text()
    assert json.loads((folder / "p.json").read_text())["model_id"] in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "model.askwise"], "also an input"),
        (["-o", "costs.json", "--error-costs", "costs.json"], "also an input"),
        (["-o", "p.pdf"], ".svg"),
        (["-o", "p.sql", "--null", "unavailble"], "unavailable"),
        (["-o", "p.sql", "--dialect", "postgresql"], "'postgres'"),
        (["-o", "p.sql", "--min-items", "3"], "cannot keep min_items"),
        (["-o", "p.sql", "--max-leaves", "0"], "from 1 to"),
    ],
)
def test_the_command_refuses(command, folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    (folder / "costs.json").write_text('{"yes": 5, "no": 1}')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    code, _, error = command("export", "model.askwise", "cases.csv", *arguments)
    assert code == 2 and message in error
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_protocol_is_not_distilled_again(clinic_model):
    model, X, y = clinic_model
    with pytest.raises(AskwiseError, match="already a protocol"):
        model.export(X, y, max_leaves=2, min_gain=0).export(X, y, budget=3)


def test_images_are_refused():
    images = np.random.default_rng(0).random((40, 4, 4))
    y = images[:, 0, 0] > 0.5
    with pytest.raises(AskwiseError, match="images cannot be exported"):
        tree_of(images, y, patch=2).export(images, y)
