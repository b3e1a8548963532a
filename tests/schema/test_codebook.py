"""The codebook, values far from training, and what `fit` and `info` show of a table."""

import json

import numpy as np
import pandas as pd
import pytest
from exports import columns_of, saved

import askwise
from askwise._utils import limits
from askwise.data.spelling import to_number
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.schema.codebook import read_codebook
from askwise.schema.table import TableSchema

pytestmark = pytest.mark.slow
CODEBOOK = """column,question,choices,range,unit,missing
sleep,I sleep well,3=Nie|1=Manchmal|2=Oft|8=Prefer not to say,,,-99|9
cholesterol,Serum cholesterol,,50..700,mg/dl,999
sick,,,,,9
"""
QUICK = ["--method", "tree", "--no-baseline", "--effort", "0.05"]


def survey(rows=90):
    rng = np.random.default_rng(0)
    sleep = np.resize([3, 1, 2, 8, 9, 2], rows)
    return pd.DataFrame(
        {
            "sleep": sleep,
            "cholesterol": np.where(np.arange(rows) % 10, rng.integers(120, 320, rows), 999),
            "symptoms": rng.choice(["cough;rash", "rash", "fever;cough", "fever"], rows),
            "sick": np.where(np.arange(rows) < 3, 9, (sleep == 3) ^ (rng.random(rows) < 0.2)),
        }
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    return saved(folder, survey().to_csv(index=False)), saved(folder, CODEBOOK, "codebook.csv")


@pytest.fixture(scope="module")
def model(files):
    frame = survey()
    with pytest.warns(AskwiseWarning, match="3 of 90 rows have no target"):
        fitted = askwise.Classifier(method="tree", baseline=False, effort=0.05, codebook=files[1]).fit(
            frame.drop(columns="sick"), frame.sick
        )
    fitted.save(files[0].with_name("model.askwise"))
    return askwise.load(files[0].with_name("model.askwise"))


def test_the_codebook_gives_labels_an_order_and_missing_codes(model):
    schema = model.fitted_.schema
    sleep = columns_of(schema)["sleep"]
    assert sleep["ordered"] and sleep["categories"] == ["Nie", "Manchmal", "Oft", "Prefer not to say"]
    answers = [3, "3", "nie", 1, "Oft", 2.0]
    assert [schema.case({"sleep": answer}).values[0, 0] for answer in answers] == [0, 0, 0, 1, 2, 2]
    assert not schema.case({"sleep": -99, "cholesterol": "999"}).answered.any()
    assert model.classes_.tolist() == [0, 1]


def test_an_item_takes_its_question_and_all_its_choices(model):
    items = {item["item"]: item for item in model.info()["items"]}
    assert items["sleep"]["question"] == "I sleep well"
    assert items["symptoms"]["columns"] == ["symptoms: cough", "symptoms: fever", "symptoms: rash"]
    assert model.advise({"symptoms": ["rash"]}).spent == 1


@pytest.mark.parametrize(
    "known", [{"sleep": 8}, {"sleep": "prefer not to say"}, {"cholesterol": "Rather not say"}]
)
def test_a_refusal_is_billed_and_is_no_evidence(model, known):
    advice = model.advise(known)
    assert advice.spent == 1 and advice.proba == model.advise({}).proba and advice.item not in known


def test_a_value_outside_the_range_is_an_error_live_and_no_evidence_on_record(model):
    assert model.advise({"cholesterol": "700 mg/dL"}).spent == 1
    with pytest.raises(AskwiseError, match="from 50 to 700 mg/dl, but got '5.2'") as caught:
        model.advise({"cholesterol": 5.2})
    assert caught.value.field == ("known", "cholesterol")
    with pytest.warns(AskwiseWarning, match="outside the codebook's range"):
        cases = model.fitted_.schema.encode(survey().assign(cholesterol=701))
    assert cases.answered[:, 1].all() and np.isnan(cases.values[:, 1]).all()
    with pytest.warns(AskwiseWarning, match="outside the codebook's range"):
        assert model.fitted_.schema.encode(survey().eval("cholesterol = cholesterol / 38.7")).recoded == (1,)


def test_a_codebook_may_be_a_list_and_overrides_what_is_inferred():
    frame = pd.DataFrame({"site": [3, 1, 2], "pain": [0, 10, 4], "signs": ["1;2", "2", "1"]})
    codebook = [
        {"column": "Site", "choices": {1: "Oslo", 2: "Rome", 3: "Bern", 4: "Riga"}, "ordered": "no"},
        {"column": "pain", "choices": "0=None|10=Worst", "range": "0..10"},
    ]
    schema = TableSchema.infer(frame, codebook)
    assert schema.levels[:2].tolist() == [4, 0]
    assert schema.encode(frame).values[:, :2].tolist() == [[2, 0], [0, 10], [1, 4]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"column": "a", "range": "700..50"}, "LOW..HIGH"),
        ({"column": "a", "choices": "1=No, 2=Yes"}, "between the choices"),
        ({"column": "a", "choices": "1=No|1=Yes"}, "'1' twice"),
        ({"column": "a", "choises": "1=No"}, "Did you mean 'choices'"),
        ({"question": "Why?"}, "needs 'column'"),
    ],
)
def test_a_mistake_in_the_codebook_is_named(row, message):
    with pytest.raises(AskwiseError, match=message):
        TableSchema.infer(pd.DataFrame({"a": [1, 2]}), [row])


def test_a_misspelt_column_in_the_codebook_is_named():
    with pytest.raises(AskwiseError, match="Did you mean 'weight'"):
        read_codebook([{"column": "wieght", "unit": "kg"}]).check_against(["weight"])
    read_codebook([{"column": "height", "unit": "cm"}]).check_against(["weight"])


def measurements(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "tsh": rng.lognormal(-6.2, 1, rows),
            "height": rng.normal(170, 9, rows),
            "visits": rng.poisson(0.3, rows),
            "balance": rng.standard_t(3, rows),
        }
    )


def test_a_value_far_outside_training_gets_a_sentence_and_ordinary_ones_seldom_do():
    schema = TableSchema.infer(measurements(1000, 0))
    for name, value in [("tsh", 1.5), ("height", 1.7), ("height", 1700), ("visits", -1)]:
        (sentence,) = schema.warnings(schema.case({"balance": 0, name: value}))
        assert sentence.startswith(f"{name!r} is {value:,}, far outside")
    assert schema.unusual(schema.encode(measurements(20_000, 1)).values).any(axis=1).mean() < 0.01


def test_the_sentence_reaches_the_advice(model):
    assert model.advise({"cholesterol": 200}).warnings == []
    assert "'cholesterol' is 690" in model.advise({"cholesterol": 690}).warnings[0]


def test_a_long_value_is_refused(model):
    assert to_number("1" * 30_000 + "x") is None
    for name in ("cholesterol", "sleep", "symptoms"):
        with pytest.raises(AskwiseError, match="characters, and the limit is 10,000"):
            model.advise({name: "1" * (limits.VALUE_LENGTH + 1)})


@pytest.mark.parametrize(
    "text", [",,\n,,\n", "a,b,y\n,,\n,,\n", "a,b,y\n,,no\n,,yes\n", "a,b,y\n?,NA,?\n?,NA,?\n", "a,b,y\n"]
)
def test_a_table_of_empty_cells_gets_one_message(command, tmp_path, text):
    code, _, errors = command("fit", saved(tmp_path, text), "--target", "y", "-o", tmp_path / "m")
    assert code == 2 and errors.count("Error: ") == 1 and not (tmp_path / "m").exists()


def test_fit_ends_with_what_it_read(command, files, tmp_path):
    options = ["--target", "sick", "--codebook", files[1], "-o", tmp_path / "m", *QUICK]
    code, out, _ = command("fit", files[0], *options)
    counts = survey().sick.value_counts()
    assert code == 0 and "Rows: 90, of which 3 are left out." in out
    assert f"Target sick: '0' ({counts[0]}), '1' ({counts[1]})." in out
    assert "ordered scales (1): sleep" in out and "several choices (1): symptoms" in out


def test_info_shows_the_same_columns_for_a_table_and_for_its_model(command, files, model):
    of_table = command("info", files[0], "--target", "sick", "--codebook", files[1])[1]
    of_model = command("info", files[0].with_name("model.askwise"))[1]
    columns = of_table.partition("3 columns:")[2]
    assert columns == of_model.partition("3 columns:")[2]
    assert "Nie < Manchmal < Oft" in columns and "possible: 50..700" in columns and " 9%" in columns
    facts = json.loads(command("info", files[0], "--missing", "999", "--json")[1])
    assert facts["rows"] == 90 and facts["columns"][1]["empty"] == 0.1


def test_fit_takes_several_targets_weights_and_groups(command, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 4)), columns=["a", "b", "first", "second"])
    frame = frame.assign(w=np.arange(60) % 3, patient=np.arange(60) // 2)
    given = []
    fit = askwise.Regressor._fit
    monkeypatch.setattr(askwise.Regressor, "_fit", lambda *some: given.extend(some) or fit(*some))
    roles = ["--target", "first", "--target", "Second", "--weight", "w", "--group", "patient"]
    data = saved(tmp_path, frame.to_csv(index=False))
    code, out, _ = command("fit", data, *roles, "--target-weight", "SECOND=2", "-o", tmp_path / "m", *QUICK)
    assert code == 0 and "of which 20 are left out" in out and "Target second: a number" in out
    assert given[3].equals(frame.w) and given[4].equals(frame.patient)
    facts = askwise.load(tmp_path / "m").info()
    assert [item["item"] for item in facts["items"]] == ["a", "b"]
    assert facts["targets"][1]["weight"] == 2 * facts["targets"][0]["weight"]
    code, _, errors = command("fit", data, "--target", "first", "--weight", "first", "-o", tmp_path / "m")
    assert code == 2 and "named twice" in errors


def test_later_commands_read_with_the_options_of_training(command, tmp_path):
    data = saved(tmp_path, survey().to_csv(index=False, header=False), "survey.data")
    options = ["--header-rows", 0, "--missing", "x1=999", "--missing", "9", "--target", "x3", *QUICK]
    assert command("fit", data, *options, "-o", tmp_path / "m")[0] == 0
    assert command("run", tmp_path / "m", data, "-o", tmp_path / "out.csv")[0] == 0
    results = pd.read_csv(tmp_path / "out.csv")
    assert results.prediction.tolist() == askwise.load(tmp_path / "m").replay(data).prediction.tolist()
    assert len(results) == 90 and set(results.prediction) == {0, 1}


def test_a_model_of_a_long_table_takes_a_long_dataframe(command, tmp_path):
    wide = measurements(40, 0).assign(patient=range(40), sick=[0, 1] * 20)
    long = wide.melt(["patient", "sick"], var_name="test", value_name="result")
    options = ["--long", "patient,test,result", "--target", "sick", "-o", tmp_path / "m", *QUICK]
    assert command("fit", saved(tmp_path, long.to_csv(index=False)), *options)[0] == 0
    model = askwise.load(tmp_path / "m")
    np.testing.assert_allclose(model.predict_proba(long), model.predict_proba(wide))
    assert model.replay(long).to_numpy().tolist() == model.replay(wide).to_numpy().tolist()


def test_fit_never_writes_over_its_codebook(command, files):
    code, _, errors = command("fit", files[0], "--target", "sick", "--codebook", files[1], "-o", files[1])
    assert code == 2 and "input" in errors and files[1].read_text() == CODEBOOK
