"""A training table with a fault gives the right model, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest

import askwise
from askwise import AskwiseError, AskwiseWarning
from askwise._fit.history import read_history
from askwise._fit.parameters import Parameters
from askwise.cli.inputs import Roles, TrainingTable
from askwise.data.tables import Reading
from askwise.tasks.labelled import LabelledCases

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*rows have no target", "ignore:No item")
ROWS = 300


def ward(seed=0):
    """Sorted by outcome, as a study's file often is."""
    rng = np.random.default_rng(seed)
    sick = pd.Series(np.arange(ROWS) >= 180, name="sick")
    X = pd.DataFrame(
        {
            "crp": (10 + 3 * sick + rng.normal(0, 2, ROWS)).round(1),
            "income": rng.integers(0, 10**6, ROWS),
            "rare": np.arange(ROWS) % 90 == 0,
        }
    )
    return X, sick


def history(X, y, numeric=False, groups=None, **settings):
    parameters = Parameters(**askwise.Classifier(**settings).get_params())
    return read_history(X, y, None, groups, parameters, numeric)


def people(count):
    first = ["Anna", "Boris", "Chen", "Dora", "Emil", "Farah", "Gita", "Hugo", "Ines", "Jon"]
    return [f"{first[number % 10]} {first[number // 10]}sson" for number in range(count)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("serial", np.arange(ROWS)),
        ("serial", np.random.default_rng(0).permutation(ROWS) + 5000),
        ("serial", 4_000_000 + np.arange(ROWS) ** 2),
        ("serial", 37 * np.arange(ROWS)),
        ("serial", np.random.default_rng(0).permutation(np.r_[1000:1150, 90000:90150])),
        ("serial", [f"P{number}" for number in range(ROWS)]),
        ("PatientID", np.arange(ROWS) // 6 * 7919),
        ("who", np.repeat(people(100), 3)),
        ("who", np.repeat(people(30), 10)),
        ("surname", np.repeat([name.split()[1] + str(at) for at, name in enumerate(people(30))], 10)),
    ],
    ids=range(10),
)
def test_an_identifier_is_left_out(name, cells):
    X, y = ward()
    with pytest.warns(AskwiseWarning, match=f"identifier.*left out: '{name}'"):
        found = history(X.assign(**{name: cells}), y)
    assert found.schema.names == list(X) and len(found.catalog) == 3
    assert "sson" not in str(found.schema.to_record())


@pytest.mark.parametrize("named", [{"catalog": {"serial": 1}}, {"codebook": [{"column": "serial"}]}])
def test_an_identifier_that_the_user_names_stays(named):
    X, y = ward()
    assert "serial" in history(X.assign(serial=np.arange(ROWS) * 7 % ROWS), y, **named).schema.names


@pytest.mark.parametrize("seed", range(5))
def test_honest_columns_stay_and_get_no_warning(seed):
    X, y = ward(seed)
    rng = np.random.default_rng([seed, 1])
    X = X.assign(strong=3 * y + rng.normal(size=ROWS), site_id=rng.integers(1, 30, ROWS))
    assert history(X, y).schema.names == list(X)
    by_income = X.income.argsort()
    assert history(X.iloc[by_income], y.iloc[by_income]).schema.names == list(X)
    small = pd.DataFrame({"age": rng.permutation(70)[:24] + 20, "body_mass_index": rng.integers(18, 40, 24)})
    assert history(small, [0, 1] * 12).schema.names == list(small)
    amount = rng.normal(size=ROWS)
    history(X.assign(strong=3 * amount + rng.normal(size=ROWS)), amount, numeric=True)


def test_an_empty_column_and_one_that_gives_the_target_away_are_named():
    X, y = ward()
    amount = np.random.default_rng(1).normal(size=ROWS)
    for column in (np.where(y, "treated", "sent home"), y + np.linspace(0, 0.5, ROWS)):
        with pytest.warns(AskwiseWarning, match="gives the target 'sick' away.*'after'"):
            history(X.assign(after=column), y)
    with pytest.warns(AskwiseWarning, match="away.*'after'"):
        history(X.assign(after=np.exp(amount)), amount, numeric=True)
    with pytest.warns(AskwiseWarning, match="empty in every row: 'notes'"):
        history(X.assign(notes=np.nan), y)


def test_rare_categories_are_pooled_and_no_file_holds_them(tmp_path):
    X, y = ward()
    jobs = np.random.default_rng(0).permutation(
        ["nurse", "clerk", "driver"] * 80 + [f"zq{n}" for n in range(20)] * 3
    )
    X = X.assign(
        job=jobs, hobbies=[f"{job};chess" if at % 2 else f"chess;{job};golf" for at, job in enumerate(jobs)]
    )
    askwise.Classifier(method="tree", baseline=False).fit(X, y).save(tmp_path / "model")
    model = askwise.load(tmp_path / "model")
    assert "zq1" not in str(model.fitted_.to_record()) + str(model.info())
    schema = model.fitted_.schema
    assert schema.describe()[3]["categories"] == ["clerk", "driver", "nurse", "other"]
    for answer in ("zq1", "astronaut", "Other"):
        values = schema.case({"job": answer, "hobbies": answer}).values[0]
        assert values[3] == 3 and values[4:].tolist() == [0, 0, 0, 0, 0, 1]
    assert not schema.case({"job": "n/a"}).answered.any()
    listed = [{"column": "job", "choices": sorted(set(jobs)), "ordered": "no"}]
    assert history(X, y, codebook=listed).schema.levels[3] == 23
    with pytest.raises(AskwiseError, match="rare or unknown answer to 'job'"):
        history(
            X, y, catalog=[{"item": "job", "cost": 1}, {"item": "crp", "cost": 1, "only_if": "job == zq1"}]
        )


def test_a_category_is_rare_by_its_people_and_not_by_its_rows():
    X, y = ward()
    person = np.random.default_rng(0).permutation(ROWS) // 5
    X = X.assign(village=["town" if each < 40 else f"village {each}" for each in person])
    assert history(X, y).schema.levels[-1] == 21
    assert history(X, y, groups=person).schema.levels[-1] == 2


@pytest.mark.parametrize("spellings", [("AA", "Aa", "aa"), ("Rh", "RH", "rh")])
def test_spellings_that_differ_in_outcome_stay_apart(spellings):
    X, _ = ward()
    gene = np.resize(spellings, ROWS)
    sick = np.random.default_rng(0).random(ROWS) < np.where(gene == spellings[2], 0.8, 0.1)
    sex = np.random.default_rng(1).choice(["Male", "male", "Female", "FEMALE"], ROWS)
    with pytest.warns(AskwiseWarning, match="In 'sex', spellings"):
        schema = history(X.assign(gene=gene, sex=sex), sick).schema
    assert schema.levels[-2:].tolist() == [3, 2]
    assert len({schema.case({"gene": each}).values[0, 3] for each in spellings}) == 3


@pytest.mark.parametrize(
    ("code", "numeric"), [(-9999, True), (999, True), (-9, False), (".", False), ("NA", False)]
)
@pytest.mark.parametrize("form", [pd.Series, np.array, list])
def test_a_missing_code_in_the_target_is_empty_in_training_and_later(code, numeric, form):
    X, sick = ward()
    clean = (
        np.random.default_rng(1).normal(20, 4, ROWS)
        if numeric
        else np.array(["no", "yes"] if isinstance(code, str) else [0, 1])[sick * 1]
    )
    y = form([code if row % 16 == 0 else value for row, value in enumerate(clean.tolist())])
    with pytest.warns(AskwiseWarning, match=f"{code} in 'y' looks like a code"):
        found = history(X, y, numeric)
        later = LabelledCases.read(found.schema, found.task, X, y)
    for cases in (found.outcomes, later):
        assert (cases.rows % 16 > 0).all() and len(cases) == 281
        assert found.task.decode(cases.target).tolist() == pytest.approx(clean[cases.rows].tolist())


def test_a_class_that_was_declared_real_stays_so_later():
    X, _ = ward()
    y = pd.Series(np.resize([1, 2, 3, 9], ROWS))
    found = history(X, y.astype("category"))
    assert len(LabelledCases.read(found.schema, found.task, X, y)) == ROWS


@pytest.mark.parametrize("slips", [[7720], [772, 6900], [-7720]])
def test_a_slip_in_the_target_is_named_unless_the_codebook_allows_it(slips):
    X, _ = ward()
    weight = pd.Series(np.random.default_rng(1).normal(77, 9, ROWS).round(1), name="weight")
    weight[40 : 40 + len(slips)] = slips
    with pytest.raises(AskwiseError, match=f"'weight' is {slips[0]} in row 41"):
        history(X, weight, numeric=True)
    assert len(history(X, weight, True, codebook=[{"column": "weight", "range": "..9000"}]).outcomes) == ROWS


@pytest.mark.parametrize("seed", range(5))
def test_a_skewed_target_holds_no_slips(seed):
    bill = np.random.default_rng([seed, 1]).lognormal(7, 2, ROWS)
    assert len(history(ward()[0], bill, numeric=True).outcomes) == ROWS


@pytest.mark.parametrize("label", ["Total", "Yhteensä", None])
def test_a_row_of_totals_is_no_case(label, command, tmp_path):
    X, y = ward()
    table = X.assign(rare=np.where(X.rare, "east", "west"), sick=y * 1)[["rare", "crp", "income", "sick"]]
    table.loc[ROWS] = [label, *table.iloc[:, 1:].sum()]
    with pytest.warns(AskwiseWarning, match="Row 301 .* totals"):
        assert history(table.drop(columns="sick"), table.sick).task.labels == [0, 1]
    table.to_csv(tmp_path / "ward.csv", index=False)
    _, out, errors = command("info", tmp_path / "ward.csv", "--target", "sick")
    assert "(180), '1" in out and "(120)." in out and "301" in errors


def test_the_events_of_a_redcap_record_are_one_group(tmp_path):
    X, y = ward()
    record = np.arange(ROWS) // 3
    X.insert(0, "redcap_event_name", ["start", "month_1", "end"] * 100)
    X.insert(0, "participant_code", record)
    with pytest.warns(AskwiseWarning, match="left out: 'participant_code'"):
        found = history(X, y)
    for cases in (found.outcomes, LabelledCases.read(found.schema, found.task, X, y)):
        assert cases.groups.tolist() == record.tolist()
    X.assign(sick=y).to_csv(tmp_path / "events.csv", index=False)
    roles = Roles(["sick"], ignored=["participant_code"])
    assert (
        TrainingTable.read(tmp_path / "events.csv", Reading(), roles, None).groups.tolist() == record.tolist()
    )
