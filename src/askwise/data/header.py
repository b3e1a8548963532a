"""Finding the header among the first rows of a sheet, and a name for each column.

A header may have several rows: a survey tool's questions under the names, or groups of columns above them.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise, zip_longest

from askwise._utils import limits
from askwise.data.reading import Reading
from askwise.data.row_kinds import SAMPLE_COLUMNS, Row, is_numeric, is_rule, resemblance_of
from askwise.data.spelling import name_key, to_number
from askwise.errors import AskwiseError, listing, warn

DEPTH = 50
"""How far down a header is looked for."""
_SURVEY_DEPTH = 10
"""How far down a survey tool's own rows are looked for."""
_SURVEYMONKEY = ("Response", "Open-Ended Response")
Cells = Collection[tuple[int, int]]


@dataclass(frozen=True)
class Header:
    names: list[str]
    end: int
    """The number of the first row under it."""
    renamed: list[str] = field(default_factory=list)
    """The names that repeated columns were given."""
    codebook: list[dict[str, str]] = field(default_factory=list)
    """The questions in it, as the rows of a codebook."""
    tick_boxes: dict[str, str] = field(default_factory=dict)
    """For each column that is a tick box, the text that means true. An empty cell means false."""


def read_header(
    rows: Sequence[Row], reading: Reading, expect: Sequence[str], where: object, merged_ends: Cells = ()
) -> Header:
    """The header among the first `rows` of a sheet.

    `merged_ends` holds the row and the column of each cell that follows a merged range.
    """
    count = reading.header_rows
    found, matches = find_header(rows, expect)
    if count == 0 and matches < 2:
        return _without_header(rows)
    span = _declared_span(rows, found, count, reading) if count else _header_span(rows, found)
    header = rows[span.start : span.stop]
    below = rows[span.stop :]
    breaks = {column for row, column in merged_ends if row == span.start}
    names, questions = _names_and_questions(header, expect, breaks)
    if count is None and not reading.origin.joins_header_rows and found in span:
        names = list(rows[found])
    if count is None and len(span) == 1 and not matches:
        _refuse_a_case(names, below, where)
    if count is None and len(span) == 2 and any(questions):
        warn(
            f"In {where}, the row under the header looks like questions or units, and is not read as a case. "
            "If it is one, give --header-rows 1."
        )
    limits.check_columns(len(names), where)
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    distinct = _made_distinct(names, expect, where)
    asked = zip(distinct, questions, strict=False)
    has_rule = bool(below) and is_rule(below[0])
    return Header(
        names=distinct,
        end=min(span.stop + has_rule, len(rows)),
        renamed=[new for old, new in zip(names, distinct, strict=True) if new != old],
        codebook=[{"column": name, "question": question} for name, question in asked if question],
        tick_boxes=_tick_boxes(distinct, header[-1], below, reading) if len(header) == 2 else {},
    )


def find_header(rows: Sequence[Row], expect: Sequence[str]) -> tuple[int, int]:
    """The header's row, and how many expected names it holds.

    Among the rows with the most expected names it is the first that is about as full as the fullest,
    which a title or a note is not.
    """
    keys = {name_key(name) for name in expect}
    filled = [[] if is_rule(row) else [cell for cell in row if cell] for row in rows[:DEPTH]]
    matches = [len(keys.intersection(map(name_key, row))) if keys else 0 for row in filled]
    most = max(matches)
    candidates = [number for number, found in enumerate(matches) if found == most]
    width = max(len(filled[number]) for number in candidates)
    enough = 0.75 * width
    if not most:
        # The candidates include rows of data, and a header may leave its index unnamed.
        enough = max(min(2, width), min(width - 1, enough))
    found = next(number for number in candidates if len(filled[number]) >= enough)
    if most == 1 and _holds_it_as_a_value(rows[found], rows[found + 1 :], keys):
        return find_header(rows, ())
    return found, most


def is_unnamed(label: object) -> bool:
    return str(label).startswith("Unnamed: ")


def check_distinct(names: Sequence[object], where: object) -> None:
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise AskwiseError(
            f"{where} has more than one column named {listing(twice)}. Rename or remove the duplicates."
        )


def _holds_it_as_a_value(row: Row, below: Sequence[Row], keys: Collection[str]) -> bool:
    """Whether `row` is a case, in which an expected name is a value like those under it."""
    at = next(position for position, cell in enumerate(row) if name_key(cell) in keys)
    is_a_value = resemblance_of([row[at]], [case[at : at + 1] for case in below]).alike
    return bool(is_a_value) and resemblance_of(row, below).is_case


def _tick_boxes(names: Row, labels: Row, below: Sequence[Row], reading: Reading) -> dict[str, str]:
    """SurveyMonkey gives each tick box a column that holds the box's label, or else nothing."""
    boxes = {}
    for position, (name, label) in enumerate(zip(names, labels, strict=False)):
        cells = {row[position] for row in below if position < len(row)} - {""}
        if reading.trained is None:
            is_box = cells == {label}
        else:
            is_box = cells <= {label} and name_key(name) in reading.trained.booleans
        if label and is_box:
            boxes[name] = label
    return boxes


def _without_header(rows: Sequence[Row]) -> Header:
    """The columns are named as those of an array. A title above the first case is passed over."""
    width = max(map(len, rows))
    first = next((number for number, row in enumerate(rows) if any(row[1:])), 0)
    return Header([f"x{position}" for position in range(width)], first)


def _refuse_a_case(names: Row, below: Sequence[Row], where: object) -> None:
    resemblance = resemblance_of(names, below)
    compared = min(len(names), SAMPLE_COLUMNS)
    is_a_case = compared > 1 and not resemblance.unlike and resemblance.alike > compared / 2
    if is_a_case and not _run_in_order(names):
        raise AskwiseError(
            f"{where} seems to have no header: its first row, {listing(names, 4)}, looks like a case. Give "
            f"--header-rows 0, which names the columns x0 to x{len(names) - 1}; or --header-rows 1 if those "
            "are the names."
        )


def _run_in_order(names: Row) -> bool:
    """Names may be numbers, as years or wavelengths are, but then they rise or fall in regular steps."""
    numbers = [to_number(name) or 0.0 for name in names if is_numeric(name)]
    steps = [second - first for first, second in pairwise(numbers)]
    is_monotone = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    is_regular = set(steps) == {1} or len(set(steps)) < len(steps)
    return is_monotone and (is_regular or len(steps) > 3)


def _made_distinct(names: list[str], expect: Sequence[str], where: object) -> list[str]:
    """The second "Complete?" becomes "Complete? (2)"."""
    taken = set(names)
    seen: set[str] = set()
    distinct = []
    for name in names:
        if name in seen:
            name = next(new for number in count(2) if (new := f"{name} ({number})") not in taken)
            taken.add(name)
        seen.add(name)
        distinct.append(name)
    expected = set(map(name_key, expect))
    surprises = {new: old for old, new in zip(names, distinct, strict=True) if new != old}
    surprises = {new: old for new, old in surprises.items() if name_key(new) not in expected}
    # Of two columns with a name that the caller asks for, nobody can tell which is meant.
    unclear = {old for old in surprises.values() if name_key(old) in expected}
    check_distinct([name for name in names if name in unclear], where)
    if surprises:
        warn(f"{where} repeats the names of columns. The later ones are named {listing(surprises)}.")
    return distinct


def _header_span(rows: Sequence[Row], found: int) -> range:
    """The rows of the header, where `found` is the one that looks most like it."""
    for number, row in enumerate(rows[1:_SURVEY_DEPTH], 1):
        if _is_import_ids(row):
            return range(max(0, min(found, number - 2)), number + 1)
        if number <= found + 1 and _is_surveymonkey(rows[number - 1], row, rows[number + 1 :]):
            return range(number - 1, number + 1)
    names = rows[found]
    if found and _completes(rows[found - 1], names):
        return range(found - 1, found + 1)
    if found + 2 >= len(rows) or is_rule(rows[found + 1]):
        return range(found, found + 1)
    has_second_row = resemblance_of(rows[found + 1], rows[found + 2 :]).is_labels
    return range(found, found + 1 + has_second_row)


def _declared_span(rows: Sequence[Row], found: int, count: int, reading: Reading) -> range:
    """The `count` rows of a header: the lowest such rows, from `found` upwards, that end above the cases."""

    def ends_in_a_case(start: int) -> bool:
        last = start + count - 1
        return last < len(rows) and resemblance_of(rows[last], rows[last + 1 :]).is_case

    if count > 1:
        usual = _header_span(rows, found)
        if len(usual) == count:
            return usual
        starts = range(found, -1, -1)
        start = next((start for start in starts if any(rows[start]) and not ends_in_a_case(start)), None)
        if start is not None:
            return range(start, start + count)
        if reading.trained:  # The count may be that of the training file, and this one has fewer.
            return usual
    return range(found, found + count)


def _names_and_questions(
    header: Sequence[Row], expect: Sequence[str], breaks: Collection[int] = ()
) -> tuple[list[str], list[str]]:
    """The name of each column, and its question if the header has a row of them.

    A group's name holds for the columns to its right, up to the next name or one of `breaks`.
    """
    header = [row for row in header if not _is_import_ids(row)] or header
    while len(header) > 1 and not any(header[0][1:]):  # A title.
        header = header[1:]
    if len(header) == 1:
        return list(header[0]), []
    expected = set(map(name_key, expect))
    joined = _joined(header, breaks)

    def matches(names: Row) -> int:
        return len(expected.intersection(map(name_key, names)))

    top = header[0]
    top_names_every_column = _are_whole(top) and all(_has(top, at) for at in _filled(header[-1]))
    if top_names_every_column and matches(top) >= max(matches(joined), matches(header[-1])):
        return list(top), ["" if text in _SURVEYMONKEY else text for text in header[1]]
    # A column keeps its own name, without its group's, where the caller asks for it by that name.
    names = []
    for own, full in zip_longest(header[-1], joined, fillvalue=""):
        is_asked_for = name_key(own) in expected and header[-1].count(own) == 1
        names.append(own if is_asked_for else full)
    return names, []


def _has(row: Row, position: int) -> bool:
    """Whether that cell is filled in."""
    return position < len(row) and bool(row[position])


def _joined(header: Sequence[Row], breaks: Collection[int] = ()) -> list[str]:
    names = []
    groups = [""] * (len(header) - 1)
    for position, (*above, own) in enumerate(zip_longest(*header, fillvalue="")):
        if position in breaks or not (own or any(above)):
            groups = [""] * len(groups)
        for level, name in enumerate(above):
            if name:
                groups[level:] = [name, *[""] * (len(groups) - level - 1)]
        parts = [*groups, "" if own in _SURVEYMONKEY and any(groups) else own]
        names.append(" ".join(dict.fromkeys(filter(None, parts))))
    return names


def _filled(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row) if cell]


def _are_whole(names: Row) -> bool:
    """Whether each column has a name of its own. The first may be an unnamed index."""
    filled = _filled(names)
    inner = names[filled[0] : filled[-1] + 1] if filled else [""]
    return all(inner) and len(set(inner)) == len(inner) and filled[0] <= 1


def _completes(above: Row, names: Row) -> bool:
    """Whether the row above tells repeated names apart, or names the columns that have no name."""
    given = [name for name in names if name]
    joined = [name for name in _joined([above, names]) if name]
    if len(set(joined)) < len(joined) or not any(above[1:]):
        return False
    return len(set(given)) < len(given) or (len(joined) > len(given) and any(above[2:]))


def _is_import_ids(row: Row) -> bool:
    """Qualtrics ends its header with a row of JSON."""
    return any(cell.startswith(('{"ImportId"', "{'ImportId'")) for cell in row[:3])


def _is_surveymonkey(above: Row, row: Row, below: Sequence[Row]) -> bool:
    marks = [position for position, cell in enumerate(row) if cell in _SURVEYMONKEY]
    is_an_answer = any(row[at] in case[at : at + 1] for at in marks for case in below[:50])
    are_under_questions = all(_has(above, at) for at in marks)
    is_no_header = not _has(row, 0) or not _are_whole(row)
    return bool(marks) and are_under_questions and is_no_header and not is_an_answer
