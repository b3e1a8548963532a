"""Headers of several rows: a survey tool's questions under the names, or groups of columns above them."""

from collections.abc import Collection, Sequence
from itertools import zip_longest

from askwise.errors import warn
from askwise.io.likeness import Row, likeness_of
from askwise.io.rules import is_rule
from askwise.io.spelling import name_key

_SURVEYMONKEY = ("Response", "Open-Ended Response")
_DEPTH = 10


def header_span(rows: Sequence[Row], found: int) -> range:
    """The rows of the header, where `found` is the one that looks most like it."""
    for number, row in enumerate(rows[1:_DEPTH], 1):
        if _is_import_ids(row):
            return range(max(0, min(found, number - 2)), number + 1)
        if number <= found + 1 and _is_surveymonkey(rows[number - 1], row, rows[number + 1 :]):
            return range(number - 1, number + 1)
    names = rows[found]
    if found and _completes(rows[found - 1], names):
        return range(found - 1, found + 1)
    if found + 2 >= len(rows) or is_rule(rows[found + 1]):
        return range(found, found + 1)
    has_second_row = likeness_of(rows[found + 1], rows[found + 2 :]).is_labels
    return range(found, found + 1 + has_second_row)


def declared_span(rows: Sequence[Row], found: int, count: int, where: object) -> range:
    """The `count` rows of a header: the lowest such rows, from `found` upwards, that end above the cases."""

    def ends_in_a_case(start: int) -> bool:
        last = start + count - 1
        return last < len(rows) and likeness_of(rows[last], rows[last + 1 :]).is_case

    if count > 1:
        usual = header_span(rows, found)
        if len(usual) == count:
            return usual
        starts = range(found, -1, -1)
        start = next((start for start in starts if any(rows[start]) and not ends_in_a_case(start)), None)
        if start is not None:
            return range(start, start + count)
        warn(
            f"In {where}, the last of the {count} header rows looks like a case, and is not read as one. "
            "If this file has fewer, give --header-rows."
        )
    return range(found, found + count)


def names_and_questions(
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
