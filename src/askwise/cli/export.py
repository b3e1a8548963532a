"""`askwise export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import DataPath, ModelPath, PolicyFlags, PredictorName, with_policy, with_reading
from askwise.cli.printing import say
from askwise.errors import AskwiseError

_FORMS = (
    "The file to write. Its suffix chooses the form: .askwise (a model), .svg (a flowchart), "
    ".html (an interview), .json, .js or .sql. Repeat it for several forms."
)
_NULL = "What a null cell means to the .sql form: unasked, or unavailable as in `run`."
_DIALECT = (
    "The database that the .sql form is for, by SQLGlot's name. Tested are postgres, duckdb and sqlite. "
    "The default is SQL that those three all run."
)


@with_reading
@with_policy
def export(
    model: ModelPath,
    data: DataPath,
    output: Annotated[list[Path], typer.Option("--output", "-o", metavar="FILE", help=_FORMS)],
    policy: PolicyFlags,
    reading: Any,
    max_leaves: Annotated[
        int | None, typer.Option(metavar="N", help="The most endings. The default, 12, prints on one page.")
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Unseen cases to compare on, in place of cross-validation."),
    ] = None,
    compare: Annotated[bool, typer.Option(help="Without --test, compare by cross-validation.")] = True,
    null: Annotated[str, typer.Option(metavar="MEANING", help=_NULL)] = "unasked",
    dialect: Annotated[str | None, typer.Option(metavar="NAME", help=_DIALECT)] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(help="The column of outcomes, if its name differs from that in training."),
    ] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's weight.")] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Marks rows that cross-validation keeps together.")
    ] = None,
    predictor: PredictorName = None,
) -> None:
    """Write the policy as a small protocol, and show what that loses. DATA is usually the training table."""
    from askwise._utils.files import check_output

    for path in output:
        check_output(path, model, data, test, *policy.files)

    from askwise import export as exporting
    from askwise._store.fitted import read_model
    from askwise.cli.inputs import labelled, later_table, priced
    from askwise.export.losses import leaf_count

    fitted = read_model(model, predictor=predictor)
    exporting.refuse_images(fitted)

    def cases_in(path: Path) -> tuple[Any, Any]:
        if fitted.advisor.approved is None and "approximation" not in fitted.settings:
            return labelled(fitted, path, reading, target)
        if target:
            raise AskwiseError(
                "The export of an approved model is measured against its answers. Leave --target out."
            )
        return later_table(fitted, path, reading), None

    exported = exporting.export(
        fitted,
        *cases_in(data),
        output,
        priced(policy, reading),
        max_leaves=max_leaves,
        test=None if test is None else cases_in(test),
        compare=compare,
        null=null,
        dialect=dialect,
        sample_weight=weight,
        groups=group,
    )
    if exported.losses is not None:
        say(f"{exported.losses}\n")
    leaves = leaf_count(exported.protocol)
    size = "1 leaf" if leaves == 1 else f"{leaves} leaves"
    say(f"Wrote {', '.join(map(str, output))}: the protocol {exported.protocol.id}, with {size}.")
    if remark := exported.protocol.settings.get("approximation"):
        say(remark)
