"""The file that a protocol is written to, whose suffix chooses the form."""

import json
from collections.abc import Callable
from pathlib import Path

from askwise._core import model_file
from askwise._core.fitted import Fitted
from askwise._utils.files import atomic
from askwise.errors import AskwiseError, listing, suggestion
from askwise.export.forms.document import document_of
from askwise.export.forms.scripts import as_module, as_page
from askwise.export.forms.sql import NULL_MEANINGS, as_sql

SUFFIXES = (".askwise", ".svg", ".html", ".json", ".js", ".mjs", ".sql")


def check_forms(paths: list[Path], null: str) -> None:
    for path in paths:
        if path.suffix.lower() not in SUFFIXES:
            raise AskwiseError(
                f"The suffix of {path} chooses the form, and must be one of {listing(SUFFIXES)}."
            )
    if null not in NULL_MEANINGS:
        raise AskwiseError(f"null cannot be {null!r:.40}. {suggestion(null, NULL_MEANINGS)}", ("null",))


def write(protocol: Fitted, path: Path, null: str, draw: Callable[[], str]) -> None:
    """`draw` gives the flowchart, which needs cases for its figures."""
    match path.suffix.lower():
        case ".askwise":
            return model_file.save(protocol, path)
        case ".svg":
            text = draw()
        case ".html":
            text = as_page(protocol, document_of(protocol))
        case ".json":
            text = json.dumps(document_of(protocol), indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        case ".sql":
            text = as_sql(document_of(protocol), null)
        case _:
            text = as_module(document_of(protocol))
    with atomic(path) as temporary:
        temporary.write_bytes(text.encode(errors="backslashreplace"))
    return None
