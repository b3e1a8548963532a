"""The files of SPSS, Stata and SAS. Their labels and missing codes become a codebook."""

from pathlib import Path
from typing import Any

import pandas as pd

from askwise.data.reading import Findings, MissingCodes, Reading
from askwise.data.spelling import cell_text, distinct_labels, join_list, name_key, to_number
from askwise.errors import AskwiseError, require

_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
SUFFIXES = tuple(_READERS)
_LONGEST_SCALE = 12


def read(path: Path, reading: Reading) -> tuple[pd.DataFrame, Findings]:
    """A column whose values all have labels holds the labels. Missing codes are emptied."""
    frame, facts = _load(path, reading)
    numbers = reading.trained.units if reading.trained else {}
    codebook = []
    for name in frame.columns:
        labels = {cell_text(code): label for code, label in facts.variable_value_labels.get(name, {}).items()}
        missing = [_missing_code(ends) for ends in facts.missing_ranges.get(name, [])]
        codes = MissingCodes(missing)
        cells = codes.emptied(frame[name])
        if pd.api.types.is_numeric_dtype(cells.dtype):  # Stata's .a and SAS's .A are empty already.
            labels = {code: label for code, label in labels.items() if to_number(code) is not None}
        else:
            cells = cells.mask(cells == "")
        declined = {code: labels.pop(code) for code in list(labels) if codes.holds(code)}
        choices = _choices(cells, labels)
        if choices and choices == labels and name_key(name) not in numbers:
            cells = _labelled(cells, labels)
        elif cells.dtype == float and (cells.dropna().abs() < 2**53).all():
            cells = cells.convert_dtypes()  # These formats store whole numbers as floats.
        frame[name] = cells
        is_scale = facts.variable_measure.get(name) == "ordinal" or choices != labels
        row = {
            "column": name,
            "question": facts.column_names_to_labels.get(name) or "",
            "choices": _pairs(choices),
            "ordered": ("yes" if is_scale else "auto") if choices else "",
            "missing": _pairs({code: code for code in missing} | declined),
        }
        codebook.append({field: text for field, text in row.items() if text})
    return frame, Findings(codebook=[row for row in codebook if len(row) > 1])


def _load(path: Path, reading: Reading) -> tuple[pd.DataFrame, Any]:
    pyreadstat = require("pyreadstat", "stats")
    reader = _READERS[path.suffix.lower()]
    options: dict[str, Any] = {} if reading.encoding is None else {"encoding": reading.encoding}
    if reader == "read_sav":
        options["user_missing"] = True
    try:
        frame, facts = getattr(pyreadstat, reader)(str(path), **options)
        # SAS keeps its labels in a catalog of formats beside the data.
        catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
        if reader == "read_sas7bdat" and (catalog := next(filter(Path.exists, catalogs), None)):
            formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            used = facts.variable_to_label.items()
            facts.variable_value_labels = {name: formats[form] for name, form in used if form in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise AskwiseError(
            f"Cannot read {path}: {error}. Check that the file is whole. "
            "If its letters are the cause, give --encoding."
        ) from error
    return frame, facts


def _missing_code(ends: dict[str, Any]) -> str:
    if ends["lo"] == ends["hi"]:
        return cell_text(ends["lo"])
    return "..".join(cell_text(end) if abs(end) < 1e300 else "" for end in (ends["lo"], ends["hi"]))


def _choices(cells: pd.Series, labels: dict[str, str]) -> dict[str, str]:
    """The label of each answer. A scale may label its ends only. A quantity has no choices."""
    if not labels:
        return {}
    unlabelled = set(map(cell_text, cells.dropna().unique())) - labels.keys()
    if not unlabelled:
        return labels
    if len(labels) < 2 or len(labels) + len(unlabelled) > _LONGEST_SCALE:
        return {}
    codes = sorted([*labels, *unlabelled], key=lambda code: (to_number(code) or 0, code))
    return {code: labels.get(code, code) for code in codes}


def _labelled(cells: pd.Series, labels: dict[str, str]) -> pd.Series:
    shown = dict(zip(labels, distinct_labels(labels), strict=True))
    by_value = {value: shown[cell_text(value)] for value in cells.dropna().unique()}
    return cells.map(by_value).astype(pd.CategoricalDtype(list(shown.values())))


def _pairs(labels: dict[str, str]) -> str:
    return join_list(code if code == label else f"{code}={label}" for code, label in labels.items())
