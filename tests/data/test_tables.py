"""Files as people save them give the clean file's cases, or a message that names the cause."""

import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from exports import saved

from askwise.data.tables import Reading, find_column, read_chunks, read_table
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.schema.table import TableSchema


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, 40), "D")
    return pd.DataFrame(
        {
            "age": rng.integers(20, 90, 40),
            "blood_sugar": np.where(rng.random(40) < 0.2, np.nan, rng.normal(5, 3, 40).round(2)),
            "income": rng.normal(0, 9000, 40).round(1),
            "city": rng.choice(["Zürich", "São Paulo", "Bern, BE"], 40),
            "smoker": rng.random(40) < 0.5,
            "seen": days.strftime("%Y-%m-%d"),
        }
    )


def semicolons(frame):
    return frame.to_csv(index=False, sep=";", decimal=",")


def commas(frame):
    return frame.to_csv(index=False)


def dated(form):
    return lambda frame: commas(frame.assign(seen=pd.to_datetime(frame.seen).dt.strftime(form)))


def grouped(frame, marks):
    return frame.assign(
        income=[f"{value:,.1f}".translate(str.maketrans(",.", marks)) for value in frame.income]
    )


def ruled(text, rule):
    header, body = text.split("\n", 1)
    return f"{rule}\n{header}\n{rule}\n{body}{rule}\n"


def markdown(frame):
    header, *body = frame.to_csv(index=False, sep="|").splitlines()
    return "".join(f"| {line.replace('|', ' | ')} |\n" for line in [header, "---|" * 5 + "--:", *body])


FORMS = {
    "plain": commas,
    "semicolons and decimal commas": semicolons,
    "semicolons and decimal points": lambda frame: frame.to_csv(index=False, sep=";"),
    "tabs": lambda frame: frame.to_csv(index=False, sep="\t"),
    "quoted decimal commas": lambda frame: frame.to_csv(index=False, decimal=","),
    "byte-order mark": lambda frame: frame.to_csv(index=False, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "UTF-16": lambda frame: frame.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "old Mac line ends": lambda frame: commas(frame).replace("\n", "\r"),
    "title": lambda frame: "Visits, spring 2024\n\n" + semicolons(frame),
    "padded title": lambda frame: "Visits,,,,,\nExported,today,,,,\n,,,,,\n" + commas(frame) + ",,,,,\n\n",
    "separator line": lambda frame: "sep=;\n" + semicolons(frame),
    "rules": lambda frame: ruled(semicolons(frame), "--;-----;======;----;-;----"),
    "rules in one cell": lambda frame: ruled(commas(frame), "-" * 40),
    "Markdown": markdown,
    "trailing separators": lambda frame: commas(frame).replace("\n", ",\n"),
    "column order": lambda frame: commas(frame.iloc[:, ::-1]),
    "header case": lambda frame: commas(
        frame.rename(columns=lambda name: f" {name.replace('_', ' ').title()} ")
    ),
    "category case": lambda frame: commas(frame.assign(city=frame.city.str.upper() + " ")),
    "question marks": lambda frame: frame.to_csv(index=False, na_rep="?"),
    "spreadsheet errors": lambda frame: frame.to_csv(index=False, na_rep="#N/A"),
    "thousands commas": lambda frame: commas(grouped(frame, ",.")),
    "thousands points": lambda frame: semicolons(grouped(frame, ".,")),
    "thousands spaces": lambda frame: semicolons(grouped(frame, "\xa0,")),
    "currency": lambda frame: commas(frame.assign(income=[f"${value}" for value in frame.income])),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "dotted dates": dated("%d.%m.%Y"),
    "worded dates": dated("%d %b %Y"),
}


def assert_same_cases(path, clean):
    """In use, whole and streamed; and in training."""
    schema = TableSchema.infer(clean)
    expected = schema.encode(clean).values
    np.testing.assert_array_equal(schema.encode(path).values, expected)
    streamed = [schema.encode(chunk).values for chunk in read_chunks(path, expect=schema.names, cells=45)]
    assert len(streamed) > 1
    np.testing.assert_array_equal(np.vstack(streamed), expected)
    frame = read_table(path, expect=["age"])
    assert frame.shape == clean.shape
    frame = frame[[find_column(frame, name) for name in clean]]
    np.testing.assert_array_equal(TableSchema.infer(frame).encode(frame).values, expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_cases(form, clean, tmp_path):
    assert_same_cases(saved(tmp_path, FORMS[form](clean)), clean)


def test_a_windows_code_page_is_read_with_a_warning(clean, tmp_path):
    with pytest.warns(AskwiseWarning, match="--encoding"):
        assert_same_cases(saved(tmp_path, semicolons(clean).encode("cp1252")), clean)
    path = saved(tmp_path, "city,n\nМосква,1\n".encode("cp1251"))
    assert read_table(path, Reading(encoding="cp1251")).city[0] == "Москва"


def test_short_utf8_is_never_taken_for_another_encoding(tmp_path):
    assert read_table(saved(tmp_path, "item,cost\n€ 5,1\n")).item[0] == "€ 5"


def test_empty_rows_between_cases_are_skipped_with_a_warning(clean, tmp_path):
    lines = commas(clean).splitlines()
    with pytest.warns(AskwiseWarning, match="skipped"):
        assert_same_cases(saved(tmp_path, "\n".join([*lines[:7], ",,,,,", "", *lines[7:]])), clean)


def both_formats(folder, rows):
    return saved(folder, "\n".join(map(",".join, rows))), workbook(folder, cases=rows)


def test_a_rule_is_no_case_but_gaps_and_graded_results_are(tmp_path):
    rows = [["a", "b"], ["--", "-----"], ["1", "2"], ["-", "--"], ["---", ""], ["---", "4"], ["+++", "-"]]
    for path in both_formats(tmp_path, rows):
        with pytest.warns(AskwiseWarning, match="skipped"):
            assert list(read_table(path).a) == ["1", "-", "---", "+++"]


def test_short_dashes_under_the_header_are_a_case_with_a_warning(tmp_path):
    for path in both_formats(tmp_path, [["a", "b"], ["-", "-"], ["+", "-"]]):
        with pytest.warns(AskwiseWarning, match="row of units"):
            assert list(read_table(path).a) == ["-", "+"]


def test_compressed_csv(clean, tmp_path):
    assert_same_cases(saved(tmp_path, gzip.compress(commas(clean).encode()), "table.csv.gz"), clean)


def test_parquet_parts_come_in_the_order_of_their_numbers(clean, tmp_path):
    for number in range(14):
        clean[3 * number : 3 * number + 3].to_parquet(tmp_path / f"part.{number}.parquet", index=True)
    (tmp_path / "_SUCCESS").touch()
    assert_same_cases(tmp_path, clean)


def test_parquet_partitions_are_columns(clean, tmp_path):
    clean.to_parquet(tmp_path, partition_cols=["city"])
    assert (
        read_table(tmp_path).groupby("city").age.sum().to_dict() == clean.groupby("city").age.sum().to_dict()
    )


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append([None if pd.isna(cell) else cell for cell in row])
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_a_workbook_with_notes_a_title_and_a_margin(clean, tmp_path):
    typed = clean.assign(seen=pd.to_datetime(clean.seen))
    rows = [["Visits"], [], *([None, *row] for row in [clean.columns, *typed.astype(object).to_numpy()])]
    assert_same_cases(workbook(tmp_path, notes=[["Read", "me"]], data=rows), clean)


def test_two_likely_sheets_need_the_option(tmp_path):
    path = workbook(tmp_path, train=[["a", "y"], [1, 2]], test=[["a", "y"], [3, 4]])
    with pytest.raises(AskwiseError, match="'train', 'test'.*--sheet"):
        read_table(path, expect=["y"])
    assert read_table(path, Reading(sheet="Test")).a.tolist() == [3]
    with pytest.raises(AskwiseError, match="Did you mean 'train'"):
        read_table(path, Reading(sheet="trian"))


def test_a_clean_csv_is_read_as_pandas_reads_it(clean, tmp_path):
    path = saved(tmp_path, commas(clean))
    pd.testing.assert_frame_equal(read_table(path), pd.read_csv(path))


def test_a_note_that_names_the_target_is_not_the_header(tmp_path):
    path = saved(tmp_path, "Outcome,disease\n\nage,sex,disease\n63,f,disease\n")
    assert read_table(path, expect=["disease"]).to_dict("list") == {
        "age": [63],
        "sex": ["f"],
        "disease": ["disease"],
    }


def test_words_and_codes_are_not_lost(tmp_path):
    frame = read_table(saved(tmp_path, "zip,region,pain,dose\n01234,NA,None,NA\n90210,EU,mild,2\n"))
    assert frame.iloc[0, :3].tolist() == ["01234", "NA", "None"]
    assert frame.dose.isna().tolist() == [True, False]


def test_ticked_options_are_not_decimal_commas(tmp_path):
    frame = read_table(saved(tmp_path, "ticked;n\n1,3;1\n1,2,4;2\n2;3\n"))
    assert frame.ticked.tolist() == ["1,3", "1,2,4", "2"]


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,250", 1250, 1.25), ("1.250", 1.25, 1250)])
def test_an_ambiguous_number_names_the_option_that_settles_it(cell, point, comma, tmp_path):
    def first(path, **options):
        frame = read_table(path, Reading(**options))
        return TableSchema.infer(frame).encode(frame).values[0, 0]

    path = saved(tmp_path, f"dose;n\n{cell};1\n7;2\n")
    with pytest.raises(AskwiseError, match=f"'{cell}' in the column 'dose'.*--decimal"):
        read_table(path)
    assert (first(path, decimal="."), first(path, decimal=",")) == (point, comma)
    assert first(saved(tmp_path, f"dose;n\n{cell};0.5\n7;2\n")) == point
    assert first(saved(tmp_path, f"dose;n\n{cell};0,5\n7;2\n")) == comma


def test_an_ambiguous_date_names_the_option_that_settles_it(tmp_path):
    def earliest(path, **options):
        return TableSchema.infer(read_table(path, Reading(**options))).describe()[0]["min"]

    path = saved(tmp_path, "seen,n\n01/02/2024,1\n05/06/2024,2\n")
    with pytest.raises(AskwiseError, match="01/02/2024.*--dates"):
        earliest(path)
    assert earliest(path, dates="day-first") == "2024-02-01"
    assert earliest(path, dates="month-first") == "2024-01-02"
    assert earliest(saved(tmp_path, "seen,born\n01/02/2024,31/12/1980\n")) == "2024-02-01"


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("a,b,a\n1,2,3\n", "t.csv", "more than one column named 'a'"),
        ("a,b\n1,2\n3,4,5\n", "t.csv", "row 2 of the data has more cells"),
        ("a,b\n" + "1,2\n" * 60 + "3,4,5,6\n", "t.csv", "row 61 of the data has more cells"),
        ('a,b\n1,2\n3,"4\n', "t.csv", "never closed"),
        ("\n \n", "t.csv", "is empty"),
        (bytes(range(256)), "t.csv", "not look like text"),
        ("a,b\n1,2\n".encode("utf-16-le") * 9, "t.csv", "--encoding"),
        ("a,b", "t.xlsx", "not a workbook"),
        ("a,b", "t.parquet", "as Parquet"),
        ("a,b", "t.xls", "Save it as"),
    ],
    ids=range(10),
)
def test_a_broken_file_gets_one_message(content, name, message, tmp_path):
    with pytest.raises(AskwiseError, match=message):
        read_table(saved(tmp_path, content, name), expect=["a"])


@pytest.mark.parametrize("row", range(1, 7))
def test_a_long_row_is_found_wherever_a_chunk_ends(row, tmp_path):
    lines = ["a,b", *["1,2"] * 6]
    lines[row] = "1,2,3,4"
    with pytest.raises(AskwiseError, match="more cells"):
        list(read_chunks(saved(tmp_path, "\n".join(lines)), expect=["a"], cells=4))


def test_missing_files_columns_and_bad_options(clean, tmp_path):
    with pytest.raises(AskwiseError, match="no file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(AskwiseError, match="no Parquet files"):
        read_table(tmp_path)
    with pytest.raises(AskwiseError, match="Did you mean 'income'"):
        find_column(clean, "incme")
    for option in ("separator", "decimal", "encoding", "dates"):
        with pytest.raises(AskwiseError, match=f"--{option}"):
            Reading(**{option: "nonsense"})
