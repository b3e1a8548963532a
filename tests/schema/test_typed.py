"""Answers as people type them: in another unit, or in their language's spelling."""

import pandas as pd
import pytest

from askwise.errors import AskwiseError
from askwise.schema.columns import AnswerError
from askwise.schema.table import TableSchema
from askwise.schema.typed import Convention, Typed, read_typed

SCHEMA = TableSchema.infer(
    pd.DataFrame(
        {
            "troponin": ["0.5 ng/mL", "9000 ng/mL"],
            "creatinine": ["60 µmol/L", "120 µmol/L"],
            "fever": [36.1, 39.4],
            "weight": ["50 KG", "90 KG"],
            "income": [320, 870],
            "seen": ["2023-05-01", "2024-06-02"],
            "smoker": ["yes", "no"],
            "days": [1, 3],
        }
    ),
    [
        {"column": "fever", "unit": "°C", "range": "30..45"},
        {"column": "days", "choices": "1=0|2=1|3=2", "missing": "8=Keine Antwort"},
    ],
)


@pytest.mark.parametrize(
    ("name", "text", "answer", "shown"),
    [
        ("troponin", "4.5 mg/L", 4500, "4500 ng/mL"),
        ("troponin", "4,5 MCG/L", 4.5, "4.5 ng/mL"),
        ("troponin", "< 0.002 mg/L", "<2", "<2 ng/mL"),
        ("troponin", "less than 0.6", "<0.6", ""),
        ("creatinine", "80 umol/L", 80, ""),
        ("creatinine", "0.1 mmol/l", 100, "100 μmol/L"),
        ("fever", "37.5C", 37.5, "37.5 °C"),
        ("fever", "99.5 °F", 37.5, "37.5 °C"),
        ("weight", "150 lbs", 68.0388555, "68.0388555 KG"),
        ("smoker", " YES", "yes", ""),
        ("income", "", None, ""),
        ("days", "8", "Keine Antwort", ""),
    ],
)
def test_an_answer_is_converted_where_the_units_allow(name, text, answer, shown):
    assert read_typed(SCHEMA, name, text) == Typed(answer, shown)
    assert str(SCHEMA.case({name: text}).values) == str(SCHEMA.case({name: answer}).values)


def test_the_unit_in_a_question_counts():
    assert read_typed(SCHEMA, "income", "0.4 g/L", question="Sugar (mg/L)") == Typed(400, "400 mg/L")
    assert read_typed(SCHEMA, "income", "400 Days", question="Wait in days?") == Typed(400)


def test_a_page_gets_the_labels_without_their_codes():
    days = SCHEMA.describe()[-1]
    assert days["labels"] == ["0", "1", "2"] and days["declined_codes"] == {"Keine Antwort": "8"}


@pytest.mark.parametrize(
    ("language", "name", "text", "answer"),
    [
        ("de", "income", "2.500", 2500),
        ("de", "income", "2,500", 2.5),
        ("de", "income", "2.5", 2.5),
        ("en", "income", "2,500", 2500),
        ("de", "seen", "030425", "2025-04-03"),
        ("en-US", "seen", "03042025", "2025-03-04"),
        ("en", "seen", "20250403", "2025-04-03"),
    ],
)
def test_a_language_settles_numbers_and_dates(language, name, text, answer):
    assert read_typed(SCHEMA, name, text, Convention.of(language)).answer == answer


def test_a_converted_value_may_be_far_and_a_later_date_is_not():
    assert read_typed(SCHEMA, "creatinine", "80 mmol/L").far
    assert not read_typed(SCHEMA, "seen", "2050-01-01").far


@pytest.mark.parametrize(
    ("name", "text", "reason", "facts"),
    [
        ("creatinine", "1.1 mg/dL", "unit", {"unit": "μmol/L", "given": "mg/dL"}),
        ("weight", "9 m**9**9**9", "unit", {"unit": "KG", "given": "m**9**9**9"}),
        ("income", "5 kg", "no_unit", {"given": "kg"}),
        ("income", "lots", "number", {}),
        ("income", "2,500", "ambiguous_number", {"readings": [2500, 2.5]}),
        ("fever", "99", "range", {"low": 30, "high": 45, "unit": "°C"}),
        ("seen", "030425", "ambiguous_date", {}),
        ("seen", "0025-04-03", "date", {}),
        ("smoker", "maybe", "choice", {}),
    ],
)
def test_an_error_can_be_worded_without_the_training_data(name, text, reason, facts):
    with pytest.raises(AnswerError) as caught:
        read_typed(SCHEMA, name, text)
    assert (caught.value.reason, caught.value.facts, caught.value.field) == (reason, facts, ("known", name))


def test_an_unknown_language_is_named():
    with pytest.raises(AskwiseError, match="no language tag"):
        Convention.of("klingon!")
