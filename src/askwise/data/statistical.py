"""The files of SPSS, Stata, SAS and Weka. Their labels and missing codes become a codebook."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils import limits
from askwise.data.delimited import open_text
from askwise.data.nonanswers import UNKNOWN, is_nonanswer
from askwise.data.reading import MissingCodes, Origin, Reading
from askwise.data.spelling import (
    GAPS,
    category_key,
    cell_text,
    distinct_labels,
    in_double,
    join_list,
    name_key,
    to_number,
)
from askwise.errors import AskwiseError, require

_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
SUFFIXES = (*_READERS, ".arff")
_DATE_ATTRIBUTE = re.compile(r"""^(@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)date\b.*""", re.I | re.M)
_LONGEST_SCALE = 12
_NOT_RECORDED = (GAPS | UNKNOWN) - {"none", "-", "--"}
_DAY = 86_400

# Each program stores a time as a number, and only its display format says what that counts. pyreadstat knows
# too few of the formats, drops the whole days of a duration, and fails on a far date without naming it.
_CLOCK = re.compile(r"(d?time|mtime|hhmm|mmss|hour|tod|timeampm|nltim[a-z]*|(is|[be])8601(tm|tz|lz))[\d.]*")
_SPSS_DATES = [(r"([aejs]?date|datetime|ymdhms|qyr|moyr|wkyr)[\d.]*", 1.0)]
_SAS_DATES = [
    (r"(datetime|dateampm|mdyampm|dt[a-z]+|nldatm[a-z]*|eurdfdt|(is|[be])8601d[tzxn])[\d.]*", 1.0),
    (
        r"(date|(ddmmyy|mmddyy|yymmdd|mmyy|yymm|yyq|yyqr)[bcdnps]?|monyy|yymon|year|julian|(word|week)dat[ex]"
        r"|nldate[a-z]*|eurdf(dd|de|my|wdx|wkx)|(is|[be])8601da)[\d.]*",
        _DAY,
    ),
]
_STATA_DATES = [(r"%-?tc.*", 0.001), (r"%-?t?d.*", _DAY)]
"""The formats of dates, each with the seconds in one of its units."""
_STATA_PERIODS = {"tw": 52, "tm": 12, "tq": 4, "th": 2}
"""Formats that count the parts of a year since 1960, each with the number of parts."""


def read(path: Path, reading: Reading) -> tuple[pd.DataFrame, Origin]:
    """A column whose values all have labels holds the labels. Missing codes are emptied."""
    if path.suffix.lower() == ".arff":
        return _read_arff(path, reading), Origin()
    frame, facts = _load(path, reading)
    numbers = reading.trained.units if reading.trained else {}
    codebook = []
    for name in frame.columns:
        cells = _in_its_type(frame[name], facts.readstat_variable_types[name])
        labels = {cell_text(code): label for code, label in facts.variable_value_labels.get(name, {}).items()}
        missing = [_missing_code(ends) for ends in facts.missing_ranges.get(name, [])]
        if cells.dtype == float:
            # Stata's .a and SAS's .A are empty already, and their labels are no answers.
            labels = {code: label for code, label in labels.items() if to_number(code) is not None}
            missing += _labelled_as_missing(cells, labels)
        codes = MissingCodes(missing)
        cells = codes.emptied(cells)
        declined = {code: labels.pop(code) for code in list(labels) if codes.holds(code)}
        if cells.dtype == float and name_key(name) not in numbers:
            cells = _as_times(cells, (facts.original_variable_types[name] or "").lower(), path)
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
    return frame, Origin(codebook=[row for row in codebook if len(row) > 1])


def _read_arff(path: Path, reading: Reading) -> pd.DataFrame:
    import arff  # This is liac-arff. SciPy's reader takes neither text nor sparse rows.

    with open_text(path, reading.encoding) as lines:
        head, *data = re.split(r"(?im)^(?=@data)", "".join(lines), maxsplit=1)
    limits.check_columns(len(re.findall(r"(?im)^\s*@attribute", head)), path)
    try:
        # The library has no dates, so they are read as text, as a CSV's are. It wants spaces, not tabs.
        found = arff.loads("".join([_DATE_ATTRIBUTE.sub(r"\1string", head.replace("\t", " ")), *data]))
    except arff.ArffException as error:
        raise AskwiseError(f"Cannot read {path} as ARFF: {error}") from error
    frame = pd.DataFrame(found["data"], columns=[name for name, _ in found["attributes"]])
    for name, kind in found["attributes"]:
        if isinstance(kind, list):
            frame[name] = frame[name].astype("category")
    return frame


def _load(path: Path, reading: Reading) -> tuple[pd.DataFrame, Any]:
    pyreadstat = require("pyreadstat", "stats")
    reader = _READERS[path.suffix.lower()]
    options: dict[str, Any] = {"disable_datetime_conversion": True}
    if reading.encoding is not None:
        options["encoding"] = reading.encoding
    if reader == "read_sav":
        options["user_missing"] = True
    try:
        header = getattr(pyreadstat, reader)(str(path), metadataonly=True, output_format="dict", **options)[1]
        limits.check_columns(len(header.column_names), path)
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


def _in_its_type(cells: pd.Series, stored_as: str) -> pd.Series:
    if stored_as == "string":
        return cells.mask(cells == "")
    return in_double(cells.astype(np.float32 if stored_as == "float" else float))


def _labelled_as_missing(cells: pd.Series, labels: dict[str, str]) -> list[str]:
    """The codes whose labels say that there is no value, as in -5=Missing.

    Beside a quantity that is never negative, so does a negative code with any label.
    """
    amounts = cells[~cells.isin([float(code) for code in labels])].dropna() if labels else cells[:0]
    is_quantity = amounts.nunique() > _LONGEST_SCALE

    def means_missing(code: float, label: str) -> bool:
        key = category_key(re.sub(r"^[(\[]?-?\d+[)\].:]? ", "", label))
        if code < 0:
            return key in _NOT_RECORDED or is_nonanswer(key) or (is_quantity and amounts.min() >= 0)
        return key == "missing" or (is_quantity and (key in _NOT_RECORDED or is_nonanswer(key)))

    return [code for code, label in labels.items() if means_missing(float(code), label)]


def _as_times(cells: pd.Series, form: str, path: Path) -> pd.Series:
    """Numbers as the dates, times of day or durations that their display format `form` says they are."""
    is_spss = _READERS[path.suffix.lower()] in ("read_sav", "read_por")
    if _CLOCK.fullmatch(form):
        lengths = (cells * 1e6).round().astype("timedelta64[us]")
        is_time_of_day = cells.dropna().between(0, _DAY, inclusive="left").all() and "dtime" not in form
        return (pd.Timestamp(0) + lengths).dt.time if is_time_of_day else lengths
    if parts := _STATA_PERIODS.get(form.lstrip("%-")[:2] if form.startswith("%") else ""):
        months = (cells * 12 // parts).to_numpy("timedelta64[M]") + np.datetime64("1960-01")
        days = (months - np.datetime64("1960-01-01")) / np.timedelta64(1, "D")
        return _as_times(cells * 0 + (cells * 365.25 // parts if parts == 52 else days), "%td", path)
    forms = _SPSS_DATES if is_spss else [*_SAS_DATES, *_STATA_DATES]
    unit = next((unit for pattern, unit in forms if re.fullmatch(pattern, form)), None)
    if unit is None:
        return cells
    seconds = cells * unit + np.datetime64("1582-10-14" if is_spss else "1960-01-01", "s").astype(float)
    earliest, latest = np.array(["1000-01-01", "10000-01-01"], "datetime64[s]").astype(float)
    if (impossible := (seconds < earliest) | (seconds >= latest)).any():
        raise AskwiseError(
            f"In {path}, row {impossible.argmax() + 1:,} of {cells.name!r} has a date before the year 1000 "
            "or past the year 9999. Correct it, or declare it missing."
        )
    return (seconds * 1000).round().astype("datetime64[ms]")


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
