"""What REDCap and Qualtrics write where nobody answered: the ticks of unopened forms, and test responses."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from askwise.data.spelling import name_key
from askwise.errors import warn

_TICK_BOX = re.compile(r".+___\w+|.*\(choice=.*\)", re.DOTALL)
_FORM_STATUS = re.compile(r".+_complete|complete\?( \(\d+\))?", re.IGNORECASE)
_NO_FIELD = re.compile(r"record id|redcap .*|event name|repeat inst.*|.*timestamp|survey identifier")
_UNTOUCHED = ["", "na", "0", "0.0", "unchecked", "incomplete", "false"]
_QUALTRICS_COLUMNS = {"responseid", "response id", "distributionchannel", "startdate", "recordeddate"}
_TEST_STATUSES = [
    "survey preview",
    "survey test",
    "spam",
    "survey preview spam",
    "imported spam",
    "offline preview",
]
_TEST_CODES = ["1", "2", "8", "9", "12", "17"]
"""The same, in an export of numeric values."""


def may_hold_placeholders(header: pd.DataFrame) -> bool:
    return _status_column(header) is not None or any(_forms(header))


def without_unopened_forms(frame: pd.DataFrame) -> pd.DataFrame:
    """REDCap writes 0 in the tick boxes of a form that was never opened. They are empty."""
    for boxes, fields, status in _forms(frame):
        untouched = [_folded(frame.iloc[:, at]).isin(_UNTOUCHED) for at in [*boxes, status]]
        empty = [_folded(frame.iloc[:, at]).isin(["", "na"]) for at in fields]
        unopened = pd.concat([*untouched, *empty], axis=1).all(axis=1).to_numpy()
        if unopened.any():
            frame = frame.copy(deep=False)
            for at in boxes:
                frame.isetitem(at, frame.iloc[:, at].convert_dtypes().mask(unopened))
    return frame


def without_test_responses(frame: pd.DataFrame) -> pd.DataFrame:
    """Qualtrics exports previews and spam among the real responses."""
    if (status := _status_column(frame)) is None:
        return frame
    has_codes = {"responseid", "distributionchannel"} <= set(map(name_key, frame.columns))
    tests = _folded(frame[status]).isin(_TEST_STATUSES + _TEST_CODES * has_codes).to_numpy()
    if not tests.any():
        return frame
    warn(f"{tests.sum():,} rows are previews, tests or spam by their {status!r}, and are left out.")
    return frame[~tests].reset_index(drop=True)


def _status_column(frame: pd.DataFrame) -> Any:
    labels = {name_key(label): label for label in frame.columns}
    if "status" not in labels:
        return None
    is_qualtrics = (
        _QUALTRICS_COLUMNS & labels.keys()
        or _folded(frame[labels["status"]]).isin(["ip address", "survey preview"]).any()
    )
    return labels["status"] if is_qualtrics else None


def _forms(frame: pd.DataFrame) -> Iterator[tuple[list[int], list[int], int]]:
    """For each form with tick boxes: their positions, those of its other fields, and that of its status."""
    labels = list(map(str, frame.columns))
    start = 0
    for end in [at for at, label in enumerate(labels) if _FORM_STATUS.fullmatch(label)]:
        boxes = [at for at in range(start, end) if _TICK_BOX.fullmatch(labels[at])]
        # The first column is the record's id, whatever it is called.
        others = [at for at in range(max(start, 1), end) if not _NO_FIELD.fullmatch(name_key(labels[at]))]
        if boxes:
            yield boxes, [at for at in others if at not in boxes], end
        start = end + 1


def _folded(cells: pd.Series) -> pd.Series:
    return cells.astype("string").fillna("").str.strip().str.lower().reset_index(drop=True)
