"""Column types, and the way from a user's answers to cases."""

import datetime
import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from askwise._utils import limits
from askwise.data.spelling import to_number
from askwise.data.times import to_days
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.schema.table import TableSchema, as_frame
from askwise.tasks import infer_task, looks_numeric, recorded_rows, task_from_record

pytestmark = pytest.mark.filterwarnings("error")
AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def random_table(seed, rows=60):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 90, rows),
            "dose": rng.normal(size=rows),
            "pain": rng.choice(["None", "NA", "sharp"], rows),
            "stage": rng.choice(["1", "2", "3+"], rows),
            "zip": rng.choice(["007", "010", "123"], rows),
            "smoker": rng.random(rows) < 0.5,
            "mood": rng.choice(AGREEMENT, rows),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, rows), "s"),
        }
    )
    return frame.astype({"smoker": object}).mask(rng.random(frame.shape) < 0.15)


@pytest.fixture(scope="module")
def schema():
    return TableSchema.infer(random_table(0))


def described(values):
    return TableSchema.infer(pd.DataFrame({"x": values})).describe()[0]


def test_types_and_what_they_take(schema):
    columns = {column["name"]: column for column in json.loads(json.dumps(schema.describe()))}
    assert [column["type"] for column in columns.values()] == (
        ["number"] * 2 + ["category"] * 3 + ["boolean", "category", "date"]
    )
    assert columns["pain"]["categories"] == ["NA", "None", "sharp"]
    assert columns["zip"]["categories"] == ["007", "010", "123"]
    assert columns["mood"]["categories"] == AGREEMENT
    assert schema.levels.tolist() == [0, 0, 3, 0, 3, 2, 0, 0]
    assert described([3, 1, 2, 3]) == {
        "name": "x", "type": "number", "min": 1, "max": 3, "integer": True, "values": [1, 2, 3],
        "empty": 0, "plausible": [0, 4],
    }  # fmt: skip


@pytest.mark.parametrize("seed", range(5))
def test_a_live_case_equals_its_row_also_after_saving(seed):
    frame = random_table(seed)
    cases = (schema := TableSchema.infer(frame)).encode(frame)
    np.testing.assert_array_equal(cases.answered, frame.notna())
    restored = TableSchema.from_record(json.loads(json.dumps(schema.to_record())))
    for row, known in enumerate(frame.to_dict("records")):
        spelt = {name: schema.spell(at, cases.values[row, at]) for at, name in enumerate(schema.names)}
        for answers in (known, json.loads(json.dumps(spelt))):
            np.testing.assert_array_equal(restored.case(answers).values[0], cases.values[row])


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("stage", ["1", 1, 1.0, "1.0", np.int64(1), " 1 "]),
        ("zip", ["007", 7, 7.0]),
        ("pain", ["None", "NONE "]),
        ("smoker", [True, np.True_, "TRUE", "yes", 1]),
        ("age", [63, "63", np.float32(63), "６３", "63,0"]),
        ("seen", ["2024-03-13", "13/03/2024", "3/13/2024", "March 13, 2024", datetime.date(2024, 3, 13)]),
    ],
)
def test_spellings_of_one_answer(schema, name, answers):
    values = {schema.case({name.upper(): answer}).values[0, schema.number_of(name)] for answer in answers}
    assert len(values) == 1 and math.isfinite(values.pop())


@pytest.mark.parametrize("answer", [None, math.nan, "", " ", "?", pd.NA])
def test_no_answer(schema, answer):
    assert not schema.case(dict.fromkeys(schema.names, answer)).answered.any()


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("agee", 1, "Did you mean 'age'"),
        ("age", "old", "takes a number"),
        ("age", True, "takes a number"),
        ("age", "1,250", "could be 1250 or 1.25"),
        ("age", math.inf, "infinity"),
        ("age", 10**5000, "beyond"),
        ("age", [1], "holds a list"),
        ("pain", {"a": 1}, "holds a dict"),
        ("pain", "shrap", "Did you mean 'sharp'"),
        ("seen", "01/02/2024", "YYYY-MM-DD"),
        ("seen", "2024-02-30", "takes a date"),
        ("seen", 45000, "takes a date"),
    ],
    ids=range(12),
)
def test_a_wrong_answer_names_its_field(schema, name, answer, message):
    with pytest.raises(AskwiseError, match=message) as caught:
        schema.case({name: answer})
    assert caught.value.field == ("known", name)


def test_one_column_in_two_spellings_is_refused(schema):
    with pytest.raises(AskwiseError, match="twice"):
        schema.case({"age": 1, "Age": 2})


def test_recorded_unseen_categories_are_answered_and_no_evidence(schema):
    frame = random_table(1).assign(pain="dull", stage="9")
    with pytest.warns(AskwiseWarning, match="'dull' in 'pain'") as caught:
        batches = list(schema.batches(frame, 7))
    assert len(caught) == 1
    assert all(cases.answered[:, 2].all() and np.isnan(cases.values[:, 2]).all() for cases in batches)


def test_absent_and_misspelt_columns(schema):
    frame = random_table(1)
    cases = schema.encode(frame.drop(columns="dose").assign(remarks="x"))
    assert cases.lacking == (1,) and not cases.answered[:, 1].any()
    with pytest.raises(AskwiseError, match="no column 'smoker', but has 'smokr'"):
        schema.encode(frame.rename(columns={"smoker": "smokr"}))
    with pytest.raises(AskwiseError, match="none of the model's columns"):
        schema.encode(pd.DataFrame({"other": [1]}))
    numbered = TableSchema.infer(pd.DataFrame({"a": [1], "question_2": [1]}))
    assert numbered.encode([{"a": 1, "question_3": 1}]).lacking == (1,)


def test_arrays_go_by_position_at_the_width_of_training():
    rows = [[1, "a", 2.5], [2, "b", np.nan]]
    schema = TableSchema.infer(as_frame(rows)).only([1, 2])
    assert schema.names == ["x1", "x2"]
    np.testing.assert_array_equal(schema.encode(rows).values, [[0, 2.5], [1, np.nan]])
    assert schema.case({"x0": 1, "x1": "b"}).answered.tolist() == [[True, False]]
    with pytest.raises(ValueError, match="X has 2 features, but askwise is expecting 3 features as input"):
        schema.encode(np.zeros((1, 2)))


@pytest.mark.parametrize(
    "X",
    [np.zeros(3), np.zeros((0, 2)), np.array([[1j]]), sparse.eye(2).tocsr(), [[np.inf], [1]], [[{}], [1]]],
)
def test_arrays_that_are_no_table(X):
    with pytest.raises((ValueError, TypeError)):
        TableSchema.infer(as_frame(X)).encode(X)


def test_text_among_numbers():
    with pytest.raises(AskwiseError, match="Row 31 .*'x' takes a number, but got 'high'"):
        described([*map(str, range(30)), "high"])
    with pytest.warns(AskwiseWarning, match="also 'lots'"):
        assert described(["1", "2"] * 20 + ["lots"])["type"] == "category"
    assert described([f"{weight} kg" for weight in range(50, 80)])["max"] == 79
    assert described(pd.Categorical([*map(str, range(30)), "high"] * 5))["categories"][-2:] == ["29", "high"]


def test_letter_case_merges_categories_unless_they_are_declared():
    with pytest.warns(AskwiseWarning, match="one category"):
        assert described(["Male", "Male", "male ", "Female"])["categories"] == ["Female", "Male"]
    genes = pd.DataFrame({"gene": pd.Categorical(["AA", "Aa", "aa"])})
    assert TableSchema.infer(genes).encode(genes).values[:, 0].tolist() == [0, 1, 2]


def test_scales_keep_their_order():
    assert described(["Often", "Don't know", "Never", "Sometimes"])["categories"] == (
        ["Never", "Sometimes", "Often", "Don't know"]
    )
    assert described(["10 - best", "2 - poor", "1 - worst"])["categories"][0::2] == ["1 - worst", "10 - best"]
    assert described(pd.Categorical(list("SML"), list("SML"), ordered=True))["categories"] == list("SML")


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("$1,234.50", ".", 1234.5),
        ("12,50 €", ",", 12.5),
        ("-$3", ".", -3),
        ("(3.5)", ".", -3.5),
        ("3.5-", ".", -3.5),
        ("−2e3", ".", -2000),
        ("1,5E-2", ",", 0.015),
        ("1,23,456", ".", 123456),
        ("1,5", ".", None),
        ("1.2.3", ",", None),
        ("1_000", ".", None),
        ("10-20", ".", None),
        ("(3", ".", None),
    ],
)
def test_numbers_as_typed(text, decimal, number):
    assert to_number(text, decimal) == number


@pytest.mark.parametrize(
    "text", ["1970-01-02T18:00:00Z", "1970-01-02 23:30+05:30", "2/1/1970 6:00 PM", "02.01.70 18:00"]
)
def test_times_as_typed(text):
    assert to_days(text, day_first=True) == 1.75


def test_a_time_zone_changes_no_moment():
    frame = pd.DataFrame({"seen": pd.to_datetime(["1970-01-02 23:30+05:30", None])})
    schema = TableSchema.infer(frame)
    np.testing.assert_array_equal(schema.encode(frame).values[:, 0], [1.75, np.nan])
    assert schema.case({"seen": frame.seen[0]}).values[0, 0] == 1.75


def test_limits_are_refused_at_once(monkeypatch):
    for name in ("COLUMNS", "CLASSES", "CATEGORIES"):
        monkeypatch.setattr(limits, name, 2)
    with pytest.raises(AskwiseError, match="3 columns, and the limit is 2"):
        TableSchema.infer(as_frame(np.eye(3)))
    with pytest.raises(AskwiseError, match="3 categories, and the limit is 2"):
        described(list("abc"))
    with pytest.raises(AskwiseError, match="3 classes, and the limit is 2"):
        infer_task(list("abc"), "y", False)


@pytest.mark.parametrize("y", [[3, 1, 10, 3], ["b", "None", "a"], [True, False], [2.0, 1.0]])
@pytest.mark.parametrize("dtype", [None, object])
def test_classes_are_those_of_numpy(y, dtype):
    target = infer_task(np.array(y, dtype), "y", False)
    target = task_from_record(json.loads(json.dumps(target.to_record())))
    classes, numbers = np.unique(y, return_inverse=True)
    assert target.labels == classes.tolist() == target.classes.tolist()
    assert dtype is object or target.classes.dtype == classes.dtype
    assert target.encode(y).tolist() == numbers.tolist()
    assert target.class_number(str(y[0]).upper()) == numbers[0]


def test_numeric_targets_are_standardised():
    target = infer_task(["1", "?", "$5"], "y", True)
    assert (target.mean, target.scale) == (3, 2) and target.encode([7]).tolist() == [2]
    assert recorded_rows(pd.Series(["a", None, " ", "?", "None"])).tolist() == [
        True,
        False,
        False,
        False,
        True,
    ]


def test_target_mistakes():
    with pytest.raises(AskwiseError, match="only one class, 'a'"):
        infer_task(["a", "a", None], "y", False)
    with pytest.raises(AskwiseError, match="Unknown label type.*Regressor"):
        infer_task([0.5, 1.5], "y", False)
    with pytest.raises(AskwiseError, match="takes a number.*classification"):
        infer_task(["a", "b"], "y", True)
    target = infer_task(["benign", "malignant"], "y", False)
    with pytest.raises(AskwiseError, match="Did you mean 'benign'"):
        target.encode(["benin"])
    with pytest.raises(AskwiseError, match="empty in row 2"):
        target.encode(["benign", None])


def test_the_default_task():
    assert (
        looks_numeric([0.5, 1.0] * 30)
        and looks_numeric(np.arange(60))
        and looks_numeric(["$1.50", "?", "$2"])
    )
    assert not any(map(looks_numeric, (np.arange(60) % 10, ["a", "b"], [True, False], [0.0, 1.0, np.nan])))
