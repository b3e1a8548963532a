"""What laboratories, survey tools and statistics packages put in a column is read as they meant it."""

import datetime
import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from exports import columns_of, saved, schema_of

from askwise.data.tables import Reading, read_table
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.schema.table import TableSchema
from askwise.tasks import infer_task, looks_numeric, recorded_rows

pytestmark = pytest.mark.filterwarnings("error")
NAN = math.nan
AMOUNTS = [f"{0.2 + step / 7:.2f}" for step in range(20)]
WHOLE = [str(70 + 5 * step) for step in range(20)]


@pytest.fixture
def column(tmp_path):
    """column(cells, ...): the schema of a file in which `cells` come three times, and their encoding."""

    def read(cells, separator=",", name="x", **options):
        frame = pd.DataFrame({"row": np.arange(3 * len(cells)) % 2, name: cells * 3})
        path = saved(tmp_path, frame.to_csv(index=False, sep=separator))
        schema = schema_of(path, **options)
        restored = TableSchema.from_record(json.loads(json.dumps(schema.to_record())))
        values = restored.encode(path).values[: len(cells), 1:]
        for cell, row in zip(cells, values, strict=True):
            np.testing.assert_array_equal(restored.case({name: cell}).values[0, 1:], row)
        return restored, values.T.squeeze().tolist()

    return read


def same(values, expected):
    np.testing.assert_allclose(values, expected, rtol=1e-9)


@pytest.mark.parametrize("error", ["#NULL!", "#SPILL!", "#CALC!", "#NAME?", "#WERT!", "Err:502"])
def test_a_spreadsheet_error_is_empty(column, error):
    same(column(["1.5", error, "2"])[1], [1.5, NAN, 2])
    same(column(["a", error, "b"])[1], [0, NAN, 1])


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (AMOUNTS, "-99"),
        (WHOLE, "999"),
        (AMOUNTS, "999.9"),
        (["1", "2", "3", "4"], "9"),
        (["yes", "no"], "UNK"),
        (["red", "blue"], "NA"),
        (["red", "blue"], "."),
        (["Never", "Sometimes", "Often"], "-99"),
        (WHOLE, "-1"),
        (WHOLE, "800"),
    ],
)
def test_a_plain_missing_code_is_empty_with_the_option_or_without(column, cells, code):
    with pytest.warns(AskwiseWarning, match=f"{code} in 'x' .*is read as one"):
        assert np.isnan(column([*cells, code])[1]).tolist() == [False] * len(cells) + [True]
    for option in (code, f"X={code}"):
        schema, values = column([*cells, code], missing=[option])
        assert np.isnan(values).tolist() == [False] * len(cells) + [True]
        assert not schema.case({"x": code}).answered.any()


def test_a_code_for_one_column_leaves_the_others_alone(tmp_path):
    frame = read_table(saved(tmp_path, "a,b\n9,9\n1,2\n"), Reading(missing=["a=9"]))
    assert frame.isna().to_numpy().tolist() == [[True, False], [False, False]]
    with pytest.raises(AskwiseError, match="no column 'c'"):
        read_table(tmp_path / "table.csv", Reading(missing=["c=9"]))


def test_ordinary_numbers_are_not_taken_for_codes(column):
    column([str(age) for age in range(60, 100)])
    column(["-2", "-1", "0", "1", "2"])
    column(["0", "1", "2", "4", "6", "7", "9"])
    column(["0", "3", "6", "9"])
    column([str(delay) for delay in range(-9, 40)])
    column(["EU", "NA", "APAC"])
    column(["250", "401", "999"])
    column(["0"] * 30 + [str(2**power) for power in range(4, 16)] + ["99999"])


def test_a_number_in_doubt_is_refused_and_either_option_settles_it(column):
    cells = [*map(str, range(18, 66)), "99"]
    with pytest.raises(AskwiseError, match="holds 99 in 3 rows.*--missing 'x=99'.*'range' in a codebook"):
        column(cells)
    assert math.isnan(column(cells, missing=["x=99"])[1][-1])
    assert column(cells, codebook=[{"column": "x", "range": "..99"}])[1][-1] == 99


@pytest.mark.parametrize("ending", ["", "Source: a clinic\n"])
def test_r_quotes_the_word_na_and_not_an_empty_cell(tmp_path, ending):
    rows = ['"1","EU",NA,"a"', '"2","NA",1.5,NA', '"3",NA,2,"b"']
    path = saved(tmp_path, "\n".join(['"","region","dose","y"', *rows, ending]))
    with warnings.catch_warnings(record=True, action="always") as caught:
        frame = read_table(path)
    assert [("a clinic" in str(warning.message)) for warning in caught] == [True] * bool(ending)
    assert frame.fillna({"region": "", "y": ""})[["region", "y"]].to_numpy().tolist() == [
        ["EU", "a"],
        ["NA", ""],
        ["", "b"],
    ]
    assert columns_of(TableSchema.infer(frame))["Unnamed: 0"]["type"] == "text"


def test_na_beside_yes_and_no_is_empty_unless_it_is_quoted(tmp_path):
    bare = read_table(saved(tmp_path, "n,y\n1,yes\n2,NA\n3,no\n"))
    quoted = read_table(saved(tmp_path, '"n","y"\n1,"yes"\n2,"NA"\n3,"no"\n'))
    assert recorded_rows(bare.y).tolist() == [True, False, True]
    assert columns_of(TableSchema.infer(quoted))["y"]["categories"] == ["NA", "no", "yes"]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["<0.01", "0.02"], ",", [0.00999, 0.02]),
        ([">90", "45", "90"], ",", [90.09, 45, 90]),
        (["≤5", "≥ 10", "7"], ",", [4.995, 10.01, 7]),
        (["<0.01 ng/mL", "0.5 ng/mL", "<0.01", "1ng/ml"], ",", [0.00999, 0.5, 0.00999, 1]),
        (["<0,01", "0,02", "1"], ";", [0.00999, 0.02, 1]),
        (["<-2", "1.5"], ",", [-2.002, 1.5]),
        (["80mg/dL", "152 mg/dl"], ",", [80, 152]),
        (["11.5%", "30 %"], ",", [11.5, 30]),
        (["36,6 °C", "38 °C"], ";", [36.6, 38]),
        (["4.5 x10^9/L", "11 x10^9/L"], ",", [4.5, 11]),
    ],
)
def test_limits_and_units_are_numbers(column, cells, separator, expected):
    schema, values = column(cells, separator)
    assert columns_of(schema)["x"]["type"] == "number"
    same(values, expected)


def test_a_live_answer_may_be_at_a_limit_but_not_in_another_unit(column):
    plain, _ = column(AMOUNTS)
    assert plain.case({"x": "< 0.1"}).values[0, 1] == pytest.approx(0.0999)
    with pytest.raises(AskwiseError, match="no unit"):
        plain.case({"x": "2 mg"})
    schema, _ = column([f"{amount} mg/dL" for amount in WHOLE])
    assert schema.case({"x": 90}).values[0, 1] == 90
    with pytest.raises(AskwiseError, match="is in mg/dL, but got '5 mmol/L'"):
        schema.case({"x": "5 mmol/L"})


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ([f"{amount} {'kg' if int(amount) < 140 else 'lb'}" for amount in WHOLE], "'kg', 'lb'"),
        (["$5", "€7"], "'[$]', '€'"),
    ],
)
def test_a_mix_of_units_is_refused(column, cells, named):
    with pytest.raises(AskwiseError, match=f"mixes the .* {named}"):
        column(cells)


def test_a_stray_unit_is_empty_and_a_few_doses_are_categories(column):
    cells = [f"{amount} mg/L" for amount in AMOUNTS * 30]
    cells[16] = "900 nmol/L"
    schema = TableSchema.infer(frame := pd.DataFrame({"crp": cells}))
    with pytest.warns(AskwiseWarning, match=r"'900 nmol/L' \(row 17\) in 'crp'"):
        assert np.flatnonzero(~schema.encode(frame).answered).tolist() == [16]
    assert columns_of(schema)["crp"]["max"] == float(AMOUNTS[-1])
    with pytest.raises(AskwiseError, match="Convert it to mg/L"):
        schema.encode(frame[10:20])
    assert column(["5 mg", "10 mg", "1 g"])[0].levels[1] == 3


def test_a_target_may_have_a_unit_a_limit_or_codes():
    for ending in ("%", " kg"):
        y = pd.Series([amount + ending for amount in AMOUNTS] + ["NA"])
        task = infer_task(y, "y", looks_numeric(y))
        same(task.decode(task.encode(y[:-1])), list(map(float, AMOUNTS)))
    assert looks_numeric(pd.Series([*AMOUNTS, "<0.01"]))
    codes = pd.Series(["250.1", "250.10", "401.9"] * 3)
    assert infer_task(codes, "y", looks_numeric(codes)).labels == ["250.1", "250.10", "401.9"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["250.1", "250.10", "V58.6"]),
        ("x", ["250.0", "250.00", "401.9"]),
        ("version", ["1.1", "1.10", "1.2"]),
        ("x", ["1a", "2a", "2b"]),
        ("x", ["1-2 years", "3-6 months", "7-9 months"]),
    ],
)
def test_codes_that_look_like_numbers_stay_apart(column, tmp_path, name, cells):
    schema, values = column(cells, name=name)
    assert columns_of(schema)[name]["categories"] == cells and values == [0, 1, 2]
    assert schema.encode(saved(tmp_path, f"row,{name}\n1,{cells[1]}\n")).values[0, 1] == 1


def test_doses_with_a_spare_zero_are_numbers_with_a_warning(column):
    with pytest.warns(AskwiseWarning, match="--categorical"):
        assert column(["0.5", "0.50", "2.5"])[1] == [0.5, 0.5, 2.5]


@pytest.mark.parametrize(
    "steps",
    [
        ["-", "+1", "+2", "+3"],
        ["-", "+/-", "+", "++"],
        ["neg", "trace", "1+", "2+"],
        ["1 - Strongly disagree", "2 - Disagree", "10 - Agree"],
        ["Nie (1)", "Selten (2)", "Oft (3)"],
        ["0 - Not at all", "1", "2", "3 - Very much"],
        ["-1 Bad", "0 Neutral", "+1 Good"],
        ["Never", "Sometimes", "Always"],
        ["Never [0]", "2 or 3 days a month [1]", "1 or 2 days a week [2]", "Daily [3]"],
        ["<18", "18-29", "30-64", "65+"],
        ["Under $10,000", "$10,000 - $49,999", "$50,000 to $99,999", "$100,000 or more"],
        ["0", "1", "2", "3+"],
    ],
)
def test_a_scale_keeps_its_order_beside_answers_that_say_nothing(column, steps):
    asides = ["Don’t know", "Prefer not to say", "N/A", "Weiß nicht"]
    schema, values = column([*asides, *reversed(steps)])
    same(values, [NAN] * len(asides) + [*reversed(range(len(steps)))])
    assert columns_of(schema)["x"]["ordered"]
    assert all(schema.case({"x": aside}).answered[0, 1] for aside in asides)


@pytest.mark.parametrize(
    ("steps", "above"),
    [
        (["Never", "Rarely", "Often"], "Always"),
        (["1 - Disagree", "2 - Neutral", "3 - Agree"], "4 - Strongly agree"),
        (["-", "+", "++"], "+++"),
    ],
)
def test_a_step_that_training_lacked_counts_as_the_nearest(column, steps, above):
    assert column(steps)[0].case({"x": above}).values[0, 1] == 2


def test_a_numbered_label_is_answered_by_its_number_or_its_words(column):
    schema, values = column(["1=Low", "2=Mid", "3=High", "9=Unknown"])
    same(values, [0, 1, 2, NAN])
    same([schema.case({"x": answer}).values[0, 1] for answer in (3, "3", "high", 9)], [2, 2, 2, NAN])


@pytest.mark.parametrize(
    ("cells", "multi"),
    [
        (["a;c", "b", "a;b;c", "c"], []),
        (["a, c", "b", "b, a, c", "c"], []),
        (["1|3", "2", "1|2|3", "3"], []),
        (["1,3", "2", "1,2,3", "3"], []),
        (["['a', 'c']", "['b']", "['c', 'a', 'b']", "['c']"], []),
        (["1 3", "2", "1 2 3", "3"], []),
        (["ache cough", "bleed", "ache bleed cough", "cough"], []),
        (["a+c", "b", "b+a+c", "c"], ["x"]),
    ],
)
def test_several_choices_become_a_flag_for_each(column, cells, multi):
    schema, flags = column(cells, multi=multi)
    assert flags == [[1, 0, 1, 0], [0, 1, 1, 0], [1, 0, 1, 1]]
    assert schema.sources["x"] == (1, 2, 3)
    assert schema.case({"x": []}).values[0, 1:].tolist() == [0, 0, 0]
    with pytest.raises(AskwiseError, match="'z' is not a choice"):
        schema.case({"x": "z"})


@pytest.mark.parametrize("separator", ",;")
def test_two_codes_with_a_comma_need_an_option(column, separator):
    cells = ["1,3", "2", "1,2", "3"]
    with pytest.raises(AskwiseError, match="1.3 or the choices 1 and 3.*--multi.*--decimal"):
        column(cells, separator)
    assert column(cells, separator, decimal=",")[1] == [1.3, 2, 1.2, 3]
    assert column(cells, separator, multi=["x"])[1][0] == [1, 0, 1, 0]


def test_a_comma_or_a_space_in_a_name_makes_no_choices(column):
    assert column(["cold", "not cold", "very cold", "warm"])[1] == [0, 1, 2, 3]
    assert column(["Bern, BE", "Biel, BE", "Sion, VS", "Zug"])[1] == [0, 1, 2, 3]


def test_a_blood_pressure_is_two_numbers_of_one_source(column):
    schema, values = column(["116/65", "163/82", "120 / 80", "135/90"])
    assert values == [[116, 163, 120, 135], [65, 82, 80, 90]] and schema.sources["x"] == (1, 2)


@pytest.mark.parametrize(
    ("cells", "moments"),
    [
        (["14/06/70", "15/03/52", "24/12/05"], ["1970-06-14", "1952-03-15", "2005-12-24"]),
        (["14-Jun-70", "15-Mar-52", "16-Dec-01"], ["1970-06-14", "1952-03-15", "2001-12-16"]),
        (["14JUN1970", "15MAR1952:10:30:00"], ["1970-06-14", "1952-03-15T10:30:00"]),
        (["2023/03/24 8:23:31 PM GMT+2"], ["2023-03-24T18:23:31"]),
        (["3/24/2023 8:00 PM EST", "3/25/2023 1:00 AM EDT"], ["2023-03-25T01:00:00", "2023-03-25T05:00:00"]),
        (["2023-07-01 12:00 Europe/Berlin"], ["2023-07-01T10:00:00"]),
        (["Fri Mar 24 20:23:31 CET 2023"], ["2023-03-24T19:23:31"]),
        (["Fri, 24 Mar 2023 20:23:31 +0200"], ["2023-03-24T18:23:31"]),
        (["March 24, 2023 at 8:23 PM"], ["2023-03-24T20:23:00"]),
        (["24-MAR-23 08.23.31.000000 PM"], ["2023-03-24T20:23:31"]),
    ],
)
def test_points_in_time(column, cells, moments):
    schema, values = column(cells)
    assert [schema.spell(1, value) for value in np.atleast_1d(values)] == moments


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["11:15", "00:30"], "time", [11.25, 0.5]),
        (["8:15 PM", "12:00 AM"], "time", [20.25, 0]),
        (["25:10:00", "1:30:00"], "duration", [90600, 5400]),
        (["0 days 01:30:00", "1 day, 2:00:00"], "duration", [5400, 93600]),
        (["PT1H30M", "1h 30m", "45min"], "duration", [5400, 5400, 2700]),
    ],
)
def test_times_of_day_and_durations(column, cells, kind, expected):
    schema, values = column(cells)
    assert columns_of(schema)["x"]["type"] == kind
    same(values, expected)


def test_python_times_and_timedeltas():
    frame = pd.DataFrame({"at": [datetime.time(6, 30), None], "wait": pd.to_timedelta(["90min", None])})
    same(TableSchema.infer(frame).encode(frame).values, [[6.5, 5400], [NAN, NAN]])


@pytest.mark.parametrize(("training", "separator", "expected"), [("0,5", ";", 1.25), ("0.5", ",", 1250)])
def test_the_decimal_mark_of_training_settles_a_later_number(column, tmp_path, training, separator, expected):
    schema, _ = column([training, "2000"], separator)
    assert schema.case({"x": "1,250"}).values[0, 1] == expected
    for other in ("7", "2,5", "2.5"):
        batch = pd.DataFrame({"row": 0, "x": ["1,250", other]})
        assert schema.encode(batch).values[0, 1] == expected
    later = saved(tmp_path, f'row{separator}x\n0{separator}"1,250"\n')
    assert schema.encode(later).values[0, 1] == expected
