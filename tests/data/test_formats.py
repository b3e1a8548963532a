"""A value means the same whatever program or type holds it, and a table past the limit is refused unread."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from exports import columns_of, saved, schema_of

from askwise._utils import limits
from askwise.data import delimited, parquet, workbook
from askwise.data.tables import Reading, read_chunks, read_table
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.schema.table import TableSchema, as_frame
from askwise.tasks import infer_task

pytestmark = pytest.mark.filterwarnings("error")
TENTHS = [0.7, 1.1, 0.9, 99.9]
SINGLE = pd.DataFrame({"x": np.float32(TENTHS)})


def single_precision_sources(folder):
    SINGLE.to_parquet(folder / "a.parquet")
    SINGLE.to_stata(folder / "a.dta", write_index=False)
    (folder / "parts").mkdir()
    SINGLE[:2].to_parquet(folder / "parts" / "1.parquet")
    pd.DataFrame({"x": TENTHS[2:]}).to_parquet(folder / "parts" / "2.parquet")
    others = [SINGLE.astype(dtype) for dtype in ("Float32", "float32[pyarrow]", "float16")]
    return [folder / "a.parquet", folder / "a.dta", folder / "parts", SINGLE, *others]


def test_single_precision_means_its_shortest_decimal_form(tmp_path):
    schema = TableSchema.infer(SINGLE, [{"column": "x", "range": "0.7..1.1", "missing": "99.9"}])
    sources = single_precision_sources(tmp_path)
    for source in [*sources, SINGLE.to_numpy(), pl.from_pandas(SINGLE), pl.from_pandas(SINGLE).lazy()]:
        np.testing.assert_array_equal(schema.encode(source).values[:, 0], [0.7, 1.1, 0.9, np.nan])
    for source in sources:
        assert read_table(source, Reading(missing=["99.9"])).x.isna().tolist() == [False] * 3 + [True]
    assert schema.case({"x": np.float32(1.1)}).values[0, 0] == 1.1
    task = infer_task(SINGLE.x.to_numpy(), "y", numeric=True)
    assert task.decode(task.encode(SINGLE.x)).tolist() == TENTHS


def test_a_lazy_frame_is_a_table():
    assert as_frame(pl.LazyFrame({"a": [1, 2]})).a.tolist() == [1, 2]


def test_parquet_keeps_a_far_int96_date(tmp_path):
    table = pa.table({"until": [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 2)]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    schema = schema_of(tmp_path / "a.parquet")
    assert columns_of(schema)["until"]["max"] == "9999-12-31"
    streamed = pd.concat(read_chunks(tmp_path / "a.parquet"))
    assert schema.spell(0, schema.encode(streamed).values[0, 0]) == "9999-12-31"


@pytest.mark.parametrize(
    ("suffix", "form", "stored", "kind", "greatest"),
    [
        ("xpt", "TIME8.", 344760, "duration", "95:46:00"),
        ("xpt", "HHMM5.", 30600, "time", "08:30"),
        ("xpt", "MMYY7.", 23125, "date", "2023-04-25"),
        ("xpt", "E8601DT19.", 86400.0 * 23125 + 60, "date", "2023-04-25T00:01:00"),
        ("xpt", "DOLLAR8.", 23125, "number", 23125),
        ("sav", "DTIME11", 344760, "duration", "95:46:00"),
        ("sav", "MOYR8", 12219379200 + 86400, "date", "1970-01-02"),
        ("dta", "%td", 23125, "date", "2023-04-25"),
        ("dta", "%tm", 759, "date", "2023-04-01"),
        ("dta", "%tc", 86_400_000, "date", "1960-01-02"),
    ],
)
def test_a_display_format_says_what_a_number_counts(tmp_path, suffix, form, stored, kind, greatest):
    write = {"xpt": pyreadstat.write_xport, "sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta}[suffix]
    path = tmp_path / f"a.{suffix}"
    write(pd.DataFrame({"x": [stored - 100, np.nan, stored], "n": 1}), str(path), variable_format={"x": form})
    column = columns_of(schema_of(path))["x"]
    assert (column["type"], column["max"], round(column["empty"], 2)) == (kind, greatest, 0.33)


def test_a_date_past_the_year_9999_is_named(tmp_path):
    frame = pd.DataFrame({"seen": [1.38e10, 1e13]})
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_format={"seen": "DATETIME20"})
    with pytest.raises(AskwiseError, match="row 2 of 'seen' .* past the year 9999"):
        read_table(tmp_path / "a.sav")


def test_codes_that_stata_labels_as_missing_are_no_evidence(tmp_path):
    frame = pd.DataFrame(
        {
            "age": [-5, -2, *range(30, 48)],
            "health": [-4, 1, 2, 3] * 5,
            "sleep": pd.Series(["a", 1, 2, 3] * 5, dtype=object),
            "mood": [-1, 0, 1, 0] * 5,
        }
    )
    labels = {
        "age": {-5: "[-5] nicht enthalten", -2: "No answer"},
        "health": {-4: "Not asked", 1: "Poor", 2: "Fair", 3: "Good"},
        "sleep": {1: "Never", 2: "Sometimes", 3: "Often", "a": "Skipped"},
        "mood": {-1: "Disagree", 0: "Neutral", 1: "Agree"},
    }
    path = tmp_path / "a.dta"
    pyreadstat.write_dta(frame, str(path), variable_value_labels=labels, missing_user_values={"sleep": ["a"]})
    schema = schema_of(path)
    assert schema.levels.tolist() == [0] * 4
    expected = [[np.nan, np.nan, np.nan, 0], [np.nan, 0, 0, 1], [30, 1, 1, 2]]
    np.testing.assert_array_equal(schema.encode(path).values[:3], expected)


@pytest.mark.parametrize(
    "text",
    [
        "record_id,crp,start_complete,days,sign___1,sign___2,signs_complete\n"
        "1,3,2,,0,0,0\n2,4,2,,0,0,2\n3,5,2,7,0,0,0\n4,6,2,,1,0,0\n",
        "Record ID,CRP,Start_complete,Days,Sign (choice=A),Sign (choice=B),Complete?\n"
        "1,3,2,,Unchecked,Unchecked,Incomplete\n2,4,2,,Unchecked,Unchecked,Complete\n"
        "3,5,2,7,Unchecked,Unchecked,Incomplete\n4,6,2,,Checked,Unchecked,Incomplete\n",
    ],
    ids=["codes", "labels"],
)
def test_the_tick_boxes_of_an_unopened_form_are_empty(tmp_path, text):
    path = saved(tmp_path, text)
    for frame in (read_table(path), pd.concat(read_chunks(path, cells=14)), as_frame(pd.read_csv(path))):
        assert frame.iloc[:, 4:6].isna().to_numpy().tolist() == [[True] * 2] + [[False] * 2] * 3


@pytest.mark.parametrize("statuses", [("IP Address", "Survey Preview", "Spam"), (0, 1, 8)])
def test_qualtrics_previews_and_spam_are_no_cases(tmp_path, statuses):
    rows = "".join(f"{statuses[at % 3]},R_{at},anonymous,{at}\n" for at in range(6))
    path = saved(tmp_path, f"Status,ResponseId,DistributionChannel,age\n{rows}")
    with pytest.warns(AskwiseWarning, match="4 rows are previews"):
        assert read_table(path).age.tolist() == [0, 3]
        assert pd.concat(read_chunks(path)).age.tolist() == ["0", "3"]
    assert len(read_table(saved(tmp_path, "status,words\nSpam,5\nHam,7\n"))) == 2


def test_a_style_far_down_a_sheet_makes_no_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, 2], [3, 4]]:
        book.active.append(row)
    book.active["Z1048576"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "book.xlsx")
    assert len(workbook._read_sheet(tmp_path / "book.xlsx", None, ()).rows) == 3
    assert read_table(tmp_path / "book.xlsx").to_dict("list") == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "dta"])
def test_too_many_columns_are_refused_before_the_rows_are_read(tmp_path, monkeypatch, suffix):
    frame = pd.DataFrame(np.eye(4), columns=list("abcd"))
    write = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet, "dta": frame.to_stata}
    write[suffix](tmp_path / f"a.{suffix}")
    monkeypatch.setattr(limits, "COLUMNS", 3)
    for module, name in [(delimited, "read_header"), (workbook, "_value"), (parquet, "_common_fields")]:
        monkeypatch.delattr(module, name)
    with pytest.raises(AskwiseError, match="columns, and the limit is 3"):
        read_table(tmp_path / f"a.{suffix}")
