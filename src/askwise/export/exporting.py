"""From a user's arguments to a protocol, its files and the table of what it loses."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from askwise._store.fitted import Fitted, write_model
from askwise._store.overlap import fingerprints_of, share_trained_on
from askwise._utils.arrays import Record
from askwise._utils.files import atomic, check_output
from askwise._utils.progress import stage
from askwise.errors import AskwiseError, listing, suggestion, warn
from askwise.export.distillation import distil
from askwise.export.flowchart import Flowchart
from askwise.export.forms.document import document_of
from askwise.export.forms.scripts import as_module, as_page
from askwise.export.forms.sql import NULL_MEANINGS, as_sql
from askwise.export.losses import Losses, SizeComparison, sizes_around
from askwise.policy.options import Policy
from askwise.schema.table import TableSchema
from askwise.tasks.labelled import LabelledCases

# The file that a protocol is written to, whose suffix chooses the form.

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
            return write_model(protocol, path)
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


# From a user's arguments to a protocol, its files and the table of what it loses.

DEFAULT_LEAVES = 12
"""As many as print legibly on one page."""
_MOST_LEAVES = 512
_MOST_CHARTED = 100_000
_SKETCH_LEAVES = 8
_SKETCH_ROWS = 1500
_FINGERPRINTS = 2000

Output = str | os.PathLike[str]


@dataclass(frozen=True)
class Exported:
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
    sample_weight: Any = None,
    groups: Any = None,
) -> Exported:
    """Distil `fitted` under the policy `options`, and write each `output`. A protocol is written as it is."""
    refuse_images(fitted)
    paths = [Path(output)] if isinstance(output, str | os.PathLike) else list(map(Path, output or ()))
    check_forms(paths, null)
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise AskwiseError(
            "test must be a pair of cases and outcomes, as in test=(X_test, y_test).", ("test",)
        )
    inputs = [
        given for given in (X, *(test or ()), *options.values()) if isinstance(given, str | os.PathLike)
    ]
    for path in paths:
        check_output(path, *inputs)

    data = _labelled(fitted, X, y, sample_weight, groups)
    test_weight = sample_weight if isinstance(sample_weight, str) else None
    test_data = None if test is None else _labelled(fitted, *test, test_weight, None)
    if fitted.advisor.model.is_protocol:
        _refuse_changes({"max_leaves": max_leaves, **options})
        exported = Exported(fitted, None)
    else:
        exported = _distilled(fitted, data, _policy(fitted, options), _leaves(max_leaves), test_data, compare)

    def draw() -> str:
        charted = (test_data or data).at_most(_MOST_CHARTED)
        has_seen = share_trained_on(exported.protocol, [charted.data.values]) > 0
        is_in_sample = has_seen or (test_data is None and exported.protocol is not fitted)
        kind = "cases that it was made from, so new cases may fare worse" if is_in_sample else "test cases"
        return Flowchart.of(exported.protocol, charted).page(f"{len(charted):,} {kind}")

    for path in paths:
        write(exported.protocol, path, null, draw)
    return exported


def sketch(fitted: Fitted, data: LabelledCases, policy: Policy) -> Flowchart | None:
    """For a report: a protocol's own flowchart, or a small one that is fitted to these cases.

    There is none for images, nor where the compulsory items do not fit the policy.
    """
    if not isinstance(fitted.schema, TableSchema):
        return None
    if not fitted.advisor.model.is_protocol:
        try:
            [fitted] = distil(fitted, data.at_most(_SKETCH_ROWS), policy, [_SKETCH_LEAVES], is_sketch=True)
        except AskwiseError:
            return None
    return Flowchart.of(fitted, data)


def refuse_images(fitted: Fitted) -> None:
    if not isinstance(fitted.schema, TableSchema):
        raise AskwiseError(
            "A model of images cannot be exported, since a flowchart or a query cannot read a patch. "
            "Use `askwise serve` to give other programs its advice."
        )


def _labelled(fitted: Fitted, X: Any, y: Any, sample_weight: Any, groups: Any) -> LabelledCases:
    cases = LabelledCases.read(fitted.schema, fitted.task, X, y, sample_weight, groups)
    return replace(cases, data=fitted.cases(cases.data))


def _leaves(max_leaves: Any) -> int:
    if max_leaves is None:
        return DEFAULT_LEAVES
    if (
        isinstance(max_leaves, bool)
        or not isinstance(max_leaves, Integral)
        or not 1 <= int(max_leaves) <= _MOST_LEAVES
    ):
        raise AskwiseError(
            f"max_leaves must be a whole number from 1 to {_MOST_LEAVES}, not {max_leaves!r:.40}.",
            ("max_leaves",),
        )
    return int(max_leaves)


def _policy(fitted: Fitted, options: Mapping[str, Any]) -> Policy:
    policy = fitted.quiet_policy(options)
    if fitted.certificate is not None:
        warn(
            "The model's guarantee does not pass to the protocol. Export it as .askwise, and calibrate that."
        )
    if policy.min_items:
        warn("A protocol does not keep min_items. In the catalog, mark what every case needs as 'always'.")
    if policy.audit:
        warn("A protocol does not keep audit. Give it again when you use the exported .askwise.")
    return policy


def _refuse_changes(arguments: Mapping[str, Any]) -> None:
    if given := [name for name, value in arguments.items() if value is not None]:
        raise AskwiseError(
            f"This model is already a protocol and is written as it is, so it takes no {listing(given)}. "
            "For another protocol, export the original model again."
        )


def _distilled(
    fitted: Fitted,
    data: LabelledCases,
    policy: Policy,
    max_leaves: int,
    test: LabelledCases | None,
    compare: bool,
) -> Exported:
    sizes = sizes_around(max_leaves) if compare or test is not None else [max_leaves]
    with stage("Growing the protocol"):
        protocols = distil(fitted, data, policy, sizes)
    contest = SizeComparison(fitted, policy, sizes, protocols)
    losses = None
    if test is not None:
        losses = contest.on_test_cases(test, max_leaves)
    elif compare:
        losses = contest.cross_validated(data, max_leaves)
    return Exported(_with_origin(protocols[sizes.index(max_leaves)], fitted, data), losses)


def _with_origin(protocol: Fitted, fitted: Fitted, data: LabelledCases) -> Fitted:
    """The protocol names its model, and `calibrate` recognises the rows that either has learned from."""
    settings: Record = protocol.settings | {"exported_from": fitted.id}
    fingerprints = fitted.fingerprints
    if not share_trained_on(fitted, [data.data.values]) and len(data) != settings["rows"]:
        # One sample stands for both tables, so each gives its share of it.
        rows = settings["rows"] + len(data)
        sampled = min(1.0, _FINGERPRINTS / rows)
        own = fingerprints_of(data.at_most(math.ceil(sampled * len(data))).data.values)
        fingerprints = np.union1d(fingerprints[: math.ceil(sampled * settings["rows"])], own)
        settings["rows"] = rows
    return replace(protocol, settings=settings, fingerprints=fingerprints)
