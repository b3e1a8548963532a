"""The catalog as users write it."""

import io

import pandas as pd
import pytest

from askwise.catalog.items import Entry
from askwise.catalog.price_list import read_catalog, repriced
from askwise.errors import AskwiseError, AskwiseWarning
from askwise.schema.table import TableSchema

SCHEMA = TableSchema.infer(pd.DataFrame([range(4)], columns=["age", "cholesterol", "hdl", "biopsy"]))
CLEAN = """item,cost,columns,requires,question
age,0,,,"Age, in years"
blood_draw,2.10,,,
cholesterol,5.17,,blood_draw,
lipids,9,cholesterol|hdl,blood_draw,
biopsy,1400.5,,lipids,
"""
ENTRIES = (
    Entry("age", 0, (0,), (), "Age, in years"),
    Entry("blood_draw", 2.1),
    Entry("cholesterol", 5.17, (1,), ("blood_draw",)),
    Entry("lipids", 9, (1, 2), ("blood_draw",)),
    Entry("biopsy", 1400.5, (3,), ("lipids",)),
)
TYPED = """Prices, 2024

Cost ;Item;REQUIRES;Columns;Question;Notes
free;age;;;Age, in years
2,10 €; blood_draw
€5,17;cholesterol;Blood draw;;;ask the lab
9;lipids;BLOOD_DRAW;Cholesterol | HDL
1.400,50;biopsy;Lipids
;;;;;
"""


def read(folder, text):
    (folder / "prices.csv").write_text(text, encoding="utf-8")
    return read_catalog(folder / "prices.csv", SCHEMA)


@pytest.mark.parametrize(
    "text", [CLEAN, TYPED, CLEAN.replace("2.10", "$2.10").replace("1400.5", '"$1,400.50"')], ids=range(3)
)
def test_a_file_gives_its_entries(text, tmp_path):
    catalog, kept = read(tmp_path, text)
    assert catalog.entries == ENTRIES and kept == [0, 1, 2, 3]


def test_frames_records_and_workbooks_give_the_same(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    frame.to_excel(tmp_path / "prices.xlsx", index=False)
    records = frame.to_dict("records")
    records[3]["columns"] = ["cholesterol", "hdl"]
    for source in (frame, records, tmp_path / "prices.xlsx"):
        assert read_catalog(source, SCHEMA)[0].entries == ENTRIES


def test_columns_that_no_item_reveals_are_left_out_with_one_warning():
    with pytest.warns(AskwiseWarning, match="'age', 'hdl'") as caught:
        catalog, kept = read_catalog({"biopsy": 3, "cholesterol": 1}, SCHEMA)
    assert len(caught) == 1 and kept == [1, 3]
    assert [item.columns for item in catalog.items] == [(1,), (0,)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5.17", "-5.17", "'cholesterol' is negative"),
        ("5.17", "", "no cost for 'cholesterol'"),
        ("5.17", "ask", "'ask', which is not a price"),
        ("5.17", "inf", "not a price"),
        ("biopsy,", "biopsey,", "'biopsey' is not a column.*Did you mean 'biopsy'"),
        ("|hdl", "|hdll", "reveals 'hdll'.*Did you mean 'hdl'"),
        ("cholesterol|hdl", "cholesterol;hdl", r"Put '\|' between"),
        (",,lipids", ",,lipid", "requires 'lipid'.*Did you mean 'lipids'"),
        ("2.10,,", "2.10,,biopsy", "cycle"),
        ("biopsy,1400.5,,lipids", "age,1,,", "'age' more than once"),
        ("item,cost", "item,price", "no column 'cost'"),
        ("requires", "require", "Did you mean 'requires'"),
        ("\nbiopsy", "\n", "Row 5 .* needs a name"),
    ],
)
def test_a_mistake_names_its_cause(old, new, message, tmp_path):
    with pytest.raises(AskwiseError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_new_prices_change_only_the_items_named(tmp_path):
    catalog, _ = read(tmp_path, CLEAN)
    cheaper = repriced(catalog, {"Biopsy": "$20", "blood_draw": 1}, SCHEMA)
    assert [entry.cost for entry in cheaper.entries] == [0, 1, 5.17, 9, 20]
    assert repriced(cheaper, tmp_path / "prices.csv", SCHEMA).entries == catalog.entries == ENTRIES
    with pytest.raises(AskwiseError, match="Did you mean 'biopsy'"):
        repriced(catalog, {"biopsey": 1}, SCHEMA)
    with pytest.raises(AskwiseError, match="negative"):
        repriced(catalog, {"biopsy": -1}, SCHEMA)
