"""A fitted policy as a protocol: a small tree that people can read, sign and run anywhere.

`distillation` grows it and `losses` measures what it loses. `document` puts it in the user's own terms, and
`flowchart`, `scripts` and `sql` make the other forms from that.
"""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from askwise._store.fitted import Fitted, write_model
from askwise._store.overlap import RowSketch
from askwise._utils.files import atomic, check_output
from askwise._utils.progress import stage
from askwise.errors import AskwiseError, listing, warn
from askwise.export.distillation import distil, refuse_what_cannot_be_kept
from askwise.export.distillation.sample import followed
from askwise.export.document import document_of
from askwise.export.flowchart import Flowchart
from askwise.export.losses import Losses, SizeComparison, sizes_around
from askwise.export.scripts import as_module, as_page
from askwise.export.sql import SqlOptions, as_sql
from askwise.policy.options import Policy
from askwise.policy.table_checks import checked_batches, refuse_lacking
from askwise.schema.table import TableSchema
from askwise.tasks.labelled import LabelledCases

_SUFFIXES = (".askwise", ".svg", ".html", ".json", ".js", ".mjs", ".sql")
_DEFAULT_LEAVES = 12
"""As many as print legibly on one page."""
_MOST_LEAVES = 512
_MOST_CHARTED = 100_000
_APPROXIMATION = (
    "This protocol approximates an approved model, and may answer otherwise. "
    "Its probabilities and errors are about that model's answer."
)

Output = str | os.PathLike[str]


class Exported(NamedTuple):
    protocol: Fitted
    losses: Losses | None


def export(
    fitted: Fitted,
    X: Any,
    y: Any,
    output: Output | Iterable[Output] | None,
    options: Mapping[str, Any],
    *,
    max_leaves: int | None = None,
    test: tuple[Any, Any] | None = None,
    compare: bool = False,
    null: str = "unasked",
    dialect: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> Exported:
    """Distil `fitted` under the policy `options`, and write each `output`. A protocol is written as it is."""
    refuse_images(fitted)
    sql_options = SqlOptions(null, dialect)
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise AskwiseError(
            "test must be a pair of cases and outcomes, as in test=(X_test, y_test).", ("test",)
        )
    paths = _paths(output, [X, *(test or ()), *options.values()])
    is_protocol = fitted.advisor.model.is_protocol
    if is_protocol:
        _refuse_changes({"max_leaves": max_leaves, **options, "confirmed": None})
    size = _leaves(max_leaves)
    policy = fitted.quiet_policy(options)
    if not is_protocol:
        refuse_what_cannot_be_kept(policy)

    data = _labelled(fitted, policy, X, y, sample_weight, groups)
    test_weight = sample_weight if isinstance(sample_weight, str) else None
    test_data = None if test is None else _labelled(fitted, policy, *test, test_weight, None)
    exported = (
        Exported(fitted, None) if is_protocol else _distilled(fitted, data, policy, size, test_data, compare)
    )
    charted = test_data or data
    for path in paths:
        _write(
            exported.protocol, path, sql_options, charted, was_grown_on=not is_protocol and charted is data
        )
    return exported


def refuse_images(fitted: Fitted) -> None:
    if not isinstance(fitted.schema, TableSchema):
        raise AskwiseError(
            "A model of images cannot be exported, since a flowchart or a query cannot read a patch. "
            "Use `askwise serve` to give other programs its advice."
        )


def _paths(output: Output | Iterable[Output] | None, arguments: list[Any]) -> list[Path]:
    """Each names a form, and none is among the files that `arguments` name."""
    paths = [Path(output)] if isinstance(output, str | os.PathLike) else list(map(Path, output or ()))
    for path in paths:
        if path.suffix.lower() not in _SUFFIXES:
            raise AskwiseError(
                f"The suffix of {path} chooses the form, and must be one of {listing(_SUFFIXES)}."
            )
        check_output(path, *(given for given in arguments if isinstance(given, str | os.PathLike)))
    return paths


def _refuse_changes(arguments: Mapping[str, Any]) -> None:
    if given := [name for name, value in arguments.items() if value is not None]:
        raise AskwiseError(
            f"This model is already a protocol and is written as it is, so it takes no {listing(given)}. "
            "For another protocol, export the original model again."
        )


def _leaves(max_leaves: Any) -> int:
    if max_leaves is None:
        return _DEFAULT_LEAVES
    is_whole = isinstance(max_leaves, Integral) and not isinstance(max_leaves, bool)
    if not is_whole or not 1 <= max_leaves <= _MOST_LEAVES:
        raise AskwiseError(
            f"max_leaves must be a whole number from 1 to {_MOST_LEAVES}, not {max_leaves!r:.40}.",
            ("max_leaves",),
        )
    return int(max_leaves)


def _labelled(
    fitted: Fitted, policy: Policy, X: Any, y: Any, sample_weight: Any, groups: Any
) -> LabelledCases:
    """A table that `replay` would refuse is refused here too.

    With an approved model, its answers are the outcomes. A protocol that approximates one has none.
    """
    assert isinstance(fitted.schema, TableSchema)
    if "approximation" in fitted.settings:
        X = fitted.schema.table(X)
        stand_ins = fitted.task.decode(np.zeros(len(X), int))
        labelled = replace(fitted.labelled(X, stand_ins, sample_weight, groups), target=None)
    else:
        labelled = fitted.labelled(X, None if fitted.advisor.approved else y, sample_weight, groups)
    [cases] = checked_batches([fitted.cases(labelled.data)], policy)
    if cases.lacking:
        refuse_lacking(cases.lacking, policy, followed(fitted, cases, policy))
    return replace(labelled, data=cases)


def _distilled(
    fitted: Fitted,
    data: LabelledCases,
    policy: Policy,
    max_leaves: int,
    test: LabelledCases | None,
    compare: bool,
) -> Exported:
    if fitted.certificate is not None:
        warn("The protocol has no guarantee. To give it one, export it as .askwise and calibrate that.")
    sizes = sizes_around(max_leaves) if compare or test is not None else [max_leaves]
    with stage("Growing the protocol"):
        distilled = distil(fitted, data, policy, sizes)
    comparison = SizeComparison(fitted, policy, sizes, *distilled)
    losses = None
    if test is not None:
        losses = comparison.on_test_cases(test, max_leaves)
    elif compare:
        losses = comparison.cross_validated(data, max_leaves)

    protocol = distilled.protocols[sizes.index(max_leaves)]
    # `calibrate` must recognise the rows that either the model or the protocol has learned from.
    own_rows = RowSketch.of(data.data.values)
    is_new = all(sketch.digest != own_rows.digest for sketch in fitted.seen_rows)
    seen_rows = fitted.seen_rows + (own_rows,) * is_new
    settings = protocol.settings | {"exported_from": fitted.id}
    if fitted.advisor.approved is not None:
        settings["approximation"] = _APPROXIMATION
    return Exported(replace(protocol, settings=settings, seen_rows=seen_rows), losses)


def _write(
    protocol: Fitted, path: Path, sql_options: SqlOptions, charted: LabelledCases, was_grown_on: bool
) -> None:
    """The flowchart's figures are from the cases `charted`."""
    assert isinstance(protocol.schema, TableSchema)
    match path.suffix.lower():
        case ".askwise":
            return write_model(protocol, path)
        case ".svg":
            is_seen = was_grown_on or protocol.share_seen([charted.data.values])
            kind = "cases that it was made from, so new cases may fare worse" if is_seen else "test cases"
            charted = charted.at_most(_MOST_CHARTED)
            text = Flowchart(protocol, charted).sheets(f"{len(charted):,} {kind}")
        case ".html":
            text = as_page(protocol)
        case ".json":
            text = json.dumps(document_of(protocol), indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        case ".sql":
            taken = [*protocol.schema.header, *(part.name for part in protocol.task.parts)]
            text = as_sql(document_of(protocol), sql_options, taken)
        case _:
            text = as_module(document_of(protocol))
    with atomic(path) as temporary:
        temporary.write_bytes(text.encode(errors="backslashreplace"))
    return None
