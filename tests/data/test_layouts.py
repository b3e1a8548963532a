"""Headers of several rows, notes, several rows for a case, and the formats of other programs."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from exports import columns_of, saved, schema_of

from askwise._store.migration import upgraded_schema
from askwise.data.shapes import check_rows_are_cases
from askwise.data.tables import BAD_ROW, Reading, read_chunks, read_table
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.schema.table import TableSchema, as_frame

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:.*left out. '(taken|at)'", "ignore:.*earliest of each"
)
CLEAN = pd.DataFrame(
    {"age": 30 + np.arange(24) * 7 % 41, "crp": np.arange(24) * 5 % 17 / 4 + 0.1, "sick": ["no", "yes"] * 12}
)
BODY = CLEAN.to_csv(index=False, header=False)
IMPORT_IDS = ",".join(['"{""ImportId"":""QID1""}"'] * 3)


def lines(row, count=24):
    return "".join(f"{row(number)}\n" for number in range(count))


def assert_clean(path, names=tuple(CLEAN), **options):
    """Whole, and in chunks for a fitted model."""
    frame = read_table(path, Reading(**options), expect=["sick"])
    pd.testing.assert_frame_equal(frame, CLEAN.set_axis(list(names), axis=1))
    schema = TableSchema.infer(frame)
    chunks = read_chunks(path, schema.reading_for(), schema.expected, cells=15)
    streamed = np.vstack([schema.encode(chunk).values for chunk in chunks])
    np.testing.assert_array_equal(streamed, schema.encode(frame).values)
    return schema


def test_qualtrics_has_its_questions_under_the_names(tmp_path):
    header = 'age,crp,sick\nYour age,"Result, in mg",Seen a doctor?\n'
    assert (
        assert_clean(saved(tmp_path, f"{header}{IMPORT_IDS}\n{BODY}")).question_of("crp") == "Result, in mg"
    )
    with pytest.warns(AskwiseWarning, match="--header-rows 1"):
        assert_clean(saved(tmp_path, header + BODY))
    assert_clean(saved(tmp_path, header + BODY), header_rows=2)


@pytest.mark.parametrize("rows", [None, 2])
def test_surveymonkey_has_its_options_under_the_questions(tmp_path, rows):
    header = "Respondent ID,Symptoms,,Sick?\n,Cough,Rash,Response\n"
    body = lines(lambda n: f"{n + 100},{'Cough' * (n % 2)},{'Rash' * (n < 3)},{CLEAN.sick[n]}")
    frame = read_table(saved(tmp_path, header + body), Reading(header_rows=rows))
    assert list(frame) == ["Respondent ID", "Symptoms Cough", "Symptoms Rash", "Sick?"]
    assert frame.iloc[:, 1:3].sum().tolist() == [12, 3]
    later = TableSchema.infer(frame).encode(saved(tmp_path, f"{header}7,Cough,,no\n"))
    assert later.values[0, 1:3].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Before,After,\npulse,pulse,sick\n", ["Before pulse", "After pulse", "sick"]),
        ("Before,,sick\npulse,crp,\n", ["Before pulse", "Before crp", "sick"]),
    ],
)
def test_two_rows_of_names_are_joined(tmp_path, header, names):
    assert_clean(saved(tmp_path, header + BODY), names)


def test_merged_cells_in_the_header_and_in_the_rows(tmp_path):
    book = openpyxl.Workbook()
    rows = [[None, "Before", None, "After", None], ["ward", "pulse", "crp", "pulse", "crp"]]
    for row in [*rows, ["A", 60, 1, 70, 2], [None, 61, 3, 71, 4], ["B", 62, 5, 72, 6]]:
        book.active.append(row)
    for cells in ("B1:C1", "D1:E1", "A3:A4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    frame = read_table(tmp_path / "book.xlsx")
    assert list(frame) == ["ward", "Before pulse", "Before crp", "After pulse", "After crp"]
    assert frame.ward.tolist() == ["A", "A", "B"]


def test_a_percentage_has_one_scale_and_an_uncalculated_formula_is_named(tmp_path):
    book = openpyxl.Workbook()
    for row in [["share", "twice"], [0.33, "=2*A2"], [0.685, 1]]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = "0.0%"
    book.save(tmp_path / "book.xlsx")
    schema = schema_of(saved(tmp_path, "share,twice\n33%,\n68.5%,1\n"))
    with pytest.raises(AskwiseError, match="never calculated.*'B2'"):
        schema.encode(tmp_path / "book.xlsx")
    book.active["B2"] = None
    book.save(tmp_path / "book.xlsx")
    assert schema.encode(tmp_path / "book.xlsx").values[:, 0].tolist() == [33, 68.5]


def test_repeated_names_are_made_distinct(tmp_path):
    with pytest.warns(AskwiseWarning, match=r"'Complete\? \(2\)'"):
        assert_clean(
            saved(tmp_path, f"Complete?,Complete?,sick\n{BODY}"), ["Complete?", "Complete? (2)", "sick"]
        )


@pytest.mark.parametrize(("separator", "quote"), [("\t", ""), (",", ""), (" ", '"')])
def test_r_writes_row_names_with_no_cell_in_the_header(tmp_path, separator, quote):
    header = separator.join(f"{quote}{name}{quote}" for name in CLEAN)
    body = CLEAN.set_axis(range(1, 25)).to_csv(header=False, sep=separator)
    assert_clean(saved(tmp_path, f"{header}\n{body}"))


def test_a_file_with_no_header_names_the_option(tmp_path):
    path = saved(tmp_path, BODY, "table.data")
    for target in ("sick", "no", "yes"):
        with pytest.raises(AskwiseError, match="--header-rows 0"):
            read_table(path, expect=[target])
    assert_clean(path, ["x0", "x1", "x2"], header_rows=0)


def test_names_may_be_numbers(tmp_path):
    frame = read_table(saved(tmp_path, "2019,2020,2021\n5,3,8\n4,9,1\n7,7,2\n"), expect=["2021"])
    assert frame["2021"].tolist() == [8, 1, 2]


@pytest.mark.parametrize(
    "notes",
    [
        ",,checked twice",
        "\nSource: a clinic, 2023\n* CRP in mg/L",
        "Total,55.2,",
        "(24 rows)",
        "Note:,rounded,",
    ],
)
def test_a_note_under_the_table_is_left_out_and_named(tmp_path, notes):
    with pytest.warns(AskwiseWarning, match="from row 25 of the data on"):
        assert_clean(saved(tmp_path, f"age,crp,sick\n{BODY}{notes}\n"))


@pytest.mark.parametrize("last", ["55,,", ",,no", "UNK,1.5,", "<18,,"])
def test_a_last_case_with_few_cells_is_no_note(tmp_path, last):
    assert len(read_table(saved(tmp_path, f"age,crp,sick\n{BODY}{last}\n"))) == 25


def test_the_last_row_of_a_price_list_is_no_note(tmp_path):
    rows = lines(lambda n: f"test{n},5,,draw,Result {n}?")
    frame = read_table(saved(tmp_path, f"item,cost,columns,requires,question\n{rows}blood draw,2,,,\n"))
    assert frame.item.iloc[-1] == "blood draw"


def test_one_row_for_each_result(tmp_path):
    def results(n):
        return f"{n:03},Age,{CLEAN.age[n]},,{CLEAN.sick[n]}\n{n:03},CRP,{CLEAN.crp[n]},mg/L,{CLEAN.sick[n]}"

    path = saved(tmp_path, "patient,test,result,unit,sick\n" + lines(results))
    with pytest.raises(AskwiseError, match="--long 'patient,test,result'.*--group 'patient'"):
        check_rows_are_cases(read_table(path))
    schema = schema_of(path, long="patient,test,result")
    assert schema.names[-2:] == ["Age", "CRP"] and "patient" not in schema.names
    assert columns_of(schema)["CRP"]["unit"] == "mg/L"
    wide = read_table(path, Reading(long="patient,test,result"))
    for later in (path, pd.read_csv(path), wide):
        np.testing.assert_array_equal(schema.encode(later).values[:, -2:], CLEAN[["age", "crp"]])
    chunks = read_chunks(path, schema.reading_for(), schema.expected, cells=15)
    np.testing.assert_array_equal(pd.concat(chunks).CRP.astype(float), CLEAN.crp)


RESULTS = pd.DataFrame(
    {
        "id": [1, 1, 1, 2],
        "test": "glucose",
        "value": [95, 80, 110, 70],
        "taken": ["2024-01-02", "2024-03-01", "2024-02-01", "2024-01-01"],
    }
)


def glucose_in_any_order(tmp_path, results, **options):
    found = set()
    for order in ([0, 1, 2], [2, 1, 0], [1, 0, 2]):
        frame = results.iloc[[*order, 3]]
        source = saved(tmp_path, frame.to_csv(index=False)) if order[0] == 2 else frame
        found.add(read_table(source, Reading(long="id,test,value", **options)).glucose[0])
    return found


@pytest.mark.parametrize(
    ("repeats", "value"), [(None, 95), ("first", 95), ("last", 80), ("min", 80), ("max", 110), ("mean", 95)]
)
def test_a_repeated_result_does_not_depend_on_the_order_of_the_file(tmp_path, repeats, value):
    assert glucose_in_any_order(tmp_path, RESULTS, repeats=repeats) == {value}
    one_day = RESULTS.assign(taken="2024-01-02", at=["8:00", "14:30", "9:15", "8:00"])
    assert glucose_in_any_order(tmp_path, one_day, repeats=repeats) == {value}


@pytest.mark.parametrize("taken", ["", ["2024-01-02", "2024-01-02", "2024-02-01", "2024-01-01"]])
def test_a_repeated_result_that_no_date_settles_is_refused(tmp_path, taken):
    path = saved(tmp_path, RESULTS.assign(taken=taken).to_csv(index=False))
    with pytest.raises(AskwiseError, match="Rows 1 and 2 .* of 'glucose'.*--repeats"):
        read_table(path, Reading(long="id,test,value"))
    assert schema_of(path, long="id,test,value", repeats="last").encode(path).values[0, -1] == 110


def test_a_stray_unit_in_a_long_table_is_empty_and_a_mix_is_refused():
    def table(units):
        ids = {"mg/dL": 8840, "mmol/L": 8753}
        results = {"id": range(len(units)), "test": 3004501, "value": 90 + np.arange(len(units))}
        return pd.DataFrame(results | {"unit_concept_id": [ids[unit] for unit in units], "unit": units})

    reading = Reading(long="id,test,value")
    with pytest.warns(AskwiseWarning, match="'mmol/L' is read as empty: row 60"):
        wide = read_table(table(["mg/dL"] * 59 + ["mmol/L"]), reading)
    assert wide["3004501"].isna().tolist() == [False] * 59 + [True]
    with pytest.raises(AskwiseError, match="'3004501' mixes the units 'mg/dL' and 'mmol/L'"):
        read_table(table(["mg/dL"] * 23 + ["mmol/L"] * 7), reading)
    with pytest.raises(AskwiseError, match="was in 'mg/dL' in training, and is in 'mmol/L'"):
        TableSchema.infer(wide).encode(table(["mmol/L"] * 5))


@pytest.mark.parametrize(
    ("fields", "first", "second"),
    [
        ("redcap_repeat_instrument,redcap_repeat_instance", ",", "labs,1"),
        ("redcap_event_name", "start", "labs"),
    ],
)
def test_the_rows_of_a_redcap_record_are_one_case(tmp_path, fields, first, second):
    def record(n):
        return f"{n},{first},{CLEAN.age[n]},,{CLEAN.sick[n]}\n{n},{second},,{CLEAN.crp[n]},"

    path = saved(tmp_path, f"record_id,{fields},age,crp,sick\n{lines(record)}")
    schema = schema_of(path)
    assert schema.names == list(CLEAN)
    np.testing.assert_array_equal(schema.encode(path).values[:, :2], CLEAN[["age", "crp"]])


def test_redcap_rows_in_another_column_order_and_with_na(tmp_path):
    header = "crp,age,redcap_repeat_instrument,redcap_repeat_instance,record_id"
    frame = read_table(saved(tmp_path, f"{header}\nNA,40,NA,NA,1\n2.5,NA,labs,1,1\nNA,50,NA,NA,2\n"))
    assert frame.fillna(0).to_dict("list") == {"crp": [2.5, 0], "age": [40, 50], "record_id": [1, 2]}


def test_redcap_events_that_repeat_a_field_stay_cases(tmp_path):
    path = saved(tmp_path, "record_id,redcap_event_name,crp\n1,start,2\n1,end,3\n")
    assert len(schema_of(path).encode(path)) == 2
    assert read_table(path, Reading(repeats="max")).crp.tolist() == [3]


def test_a_very_long_cell_is_read(tmp_path):
    frame = read_table(saved(tmp_path, f'n,note\n1,"{"a, b" * 50_000}"\n2,c\n'))
    assert frame.note.str.len().tolist() == [200_000, 1]


def test_rows_that_are_too_long_can_keep_their_place(tmp_path):
    path = saved(tmp_path, "a,b\n1,2\n3,4,5,6\n7,8\n9,1,,2\n")
    frame = pd.concat(read_chunks(path, expect=["a", "b"], cells=4, marks_bad_rows=True))
    assert frame[BAD_ROW].notna().tolist() == [False, True, False, True] and frame.a.tolist() == list("1379")


ANSWERS = pd.DataFrame(
    {"often": [3.0, 1, 9, 2], "income": [10, -99, 30.5, 40], "seen": [datetime.date(2020, 1, 2)] * 4}
)
LABELS = {1: "Nie", 2: "Oft", 3: "Immer"}


def test_spss_labels_and_missing_codes_are_the_codebook(tmp_path):
    pyreadstat.write_sav(
        ANSWERS,
        str(tmp_path / "a.sav"),
        column_labels={"often": "Wie oft?"},
        variable_value_labels={"often": LABELS | {9: "k.A."}},
        missing_ranges={"often": [9], "income": [{"lo": -99, "hi": -1}]},
        variable_measure={"often": "ordinal"},
    )
    schema = schema_of(tmp_path / "a.sav")
    often = columns_of(schema)["often"]
    assert often["ordered"] and often["question"] == "Wie oft?"
    expected = [[2, 10, 18263], [0, np.nan, 18263], [np.nan, 30.5, 18263], [1, 40, 18263]]
    for later in (tmp_path / "a.sav", ANSWERS):
        np.testing.assert_array_equal(schema.encode(later).values, expected)


def test_stata_and_sas(tmp_path):
    stata = ANSWERS.assign(often=pd.Series([3, 1, "a", 2], dtype=object))
    labels = {"often": LABELS | {"a": "Refused"}}
    options = {"variable_value_labels": labels, "missing_user_values": {"often": ["a"]}}
    pyreadstat.write_dta(stata, str(tmp_path / "a.dta"), **options)
    assert read_table(tmp_path / "a.dta").often.dropna().tolist() == ["Immer", "Nie", "Oft"]
    pyreadstat.write_xport(
        ANSWERS.drop(columns="income"), str(tmp_path / "a.xpt"), column_labels={"often": "Wie oft?"}
    )
    columns = columns_of(schema_of(tmp_path / "a.xpt"))
    assert columns["often"]["question"] == "Wie oft?" and columns["seen"]["min"] == "2020-01-02"
    with pytest.raises(AskwiseError, match="Cannot read"):
        read_table(saved(tmp_path, "text", "a.sas7bdat"))


def test_arff(tmp_path):
    head = (
        "% A note\n@RELATION r\n@ATTRIBUTE 'my age' REAL\n@attribute\tseen\tdate\n@attribute g {1,2}\n@data\n"
    )
    path = saved(tmp_path, head + "40,1970-01-03,2\n?,1970-01-02,1\n", "a.arff")
    schema = schema_of(path)
    assert [column["type"] for column in schema.describe()] == ["number", "date", "category"]
    np.testing.assert_array_equal(schema.encode(path).values, [[40, 2, 1], [np.nan, 1, 0]])
    with pytest.raises(AskwiseError, match="as ARFF"):
        read_table(saved(tmp_path, head + "old,1970-01-03,2\n", "a.arff"))


def test_parquet_partitions_keep_their_zeros_whatever_the_parent_folder(tmp_path):
    frame = pd.DataFrame({"site": ["007", "010"], "year": [1, 2]})
    parent = tmp_path / "year=2024"
    parent.mkdir()
    frame.to_parquet(parent / "pandas", partition_cols=["site"])
    pl.from_pandas(frame).write_parquet(parent / "polars", partition_by="site")
    frame.to_parquet(parent / "one.parquet")
    for name in ("pandas", "polars", "one.parquet"):
        assert read_table(parent / name).to_dict("list") == frame.to_dict("list")


def test_parquet_files_whose_types_differ(tmp_path):
    pd.DataFrame({"a": [1], "b": [None], "c": [1]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"a": [2.5], "b": ["x"], "c": ["<2"]}).to_parquet(tmp_path / "2.parquet")
    assert read_table(tmp_path).fillna("").to_dict("list") == {
        "a": [1, 2.5],
        "b": ["", "x"],
        "c": ["1", "<2"],
    }


def test_a_polars_enum_is_no_scale(tmp_path):
    frame = pl.DataFrame({"colour": pl.Series(list("rgb"), dtype=pl.Enum(list("rgb")))})
    frame.write_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        assert TableSchema.infer(as_frame(source)).levels.tolist() == [3]


def released(*columns):
    """A schema as the first release stored it."""
    record = {"columns": columns, "header": [column["name"] for column in columns], "named": True}
    return TableSchema.from_record(upgraded_schema(json.loads(json.dumps(record)), version=1))


@pytest.mark.parametrize(
    ("categories", "text"),
    [
        (["NA", "no", "yes"], '"n";"x"\n1;NA\n2;"no"\n3;"yes"\n'),
        (["#NULL!", "1", "2"], "n;x\n1;#NULL!\n2;1\n3;2\n"),
        (["<0,01", "0,02", "0,05"], "n;x\n1;<0,01\n2;0,02\n3;0,05\n"),
        (["Prefer not to say", "a;b", "b"], 'n,x\n1,Prefer not to say\n2,"a;b"\n3,b\n'),
    ],
)
def test_a_released_model_keeps_its_categories(tmp_path, categories, text):
    schema = released(
        {"type": "number", "name": "n", "min": 1, "max": 3},
        {"type": "category", "name": "x", "categories": categories},
    )
    assert schema.encode(saved(tmp_path, text)).values[:, 1].tolist() == [0, 1, 2]


def test_a_released_model_keeps_its_numbers_and_dates(tmp_path):
    schema = released(
        {"type": "number", "name": "share", "min": 0, "max": 0.7},
        {"type": "number", "name": "grade", "min": 1, "max": 3},
        {"type": "date", "name": "born", "day_first": True},
    )
    book = openpyxl.Workbook()
    for row in [["share", "grade", "born"], [0.33, "-", "15/03/52"]]:
        book.active.append(row)
    book.active["A2"].number_format = "0%"
    book.save(tmp_path / "book.xlsx")
    share, grade, born = schema.encode(tmp_path / "book.xlsx").values[0]
    assert share == 0.33 and np.isnan(grade) and schema.spell(2, born) == "2052-03-15"
