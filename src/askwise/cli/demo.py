"""`askwise demo`."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise._utils.text import amount
from askwise.cli.printing import say, say_table, verdict

_POLICY: dict[str, Any] = {"confidence": 0.95}


def demo(
    save: Annotated[
        Path | None, typer.Option(help="A folder in which to leave the cases, the prices and the model.")
    ] = None,
    effort: Annotated[float, typer.Option(help="Scales the time spent on fitting.")] = 1.0,
) -> None:
    """Fit on a breast cancer table, walk through two cases, and show the saving."""
    from askwise.cli import sample
    from askwise.estimators import Classifier

    (past, new), prices = sample.cases(), sample.prices()
    if save is not None:
        _write(save, {"cases.csv": past, "new_cases.csv": new, "prices.csv": prices})
    say(f"Learning from {len(past)} breast biopsies of 30 measurements (Wolberg, Mangasarian and Street).")
    say(f"The prices are illustrative. All 30 would cost {amount(prices['cost'].sum())} a case.")
    model = Classifier(prices, effort=effort).fit(past.drop(columns=sample.TARGET), past[sample.TARGET])
    if save is not None:
        model.save(save / "model.askwise")
    replayed = model.replay(new, **_POLICY)
    say(f"\nTwo of {len(new)} new cases, stopping at {_POLICY['confidence']:.0%} confidence:")
    paths = replayed.drop_duplicates("items").sort_values("cost", kind="stable")
    by_cost = paths.index[: max(2, (paths["stop"] == "confident").sum())]
    for row in by_cost[[0, len(by_cost) // 3 or -1]]:
        _walk(model, new.loc[row], row + 1, new.loc[row, sample.TARGET])
    say(f"\n{textwrap.fill(model.evaluate(new, new[sample.TARGET], **_POLICY).headline, 100)}")


def _write(folder: Path, tables: dict[str, Any]) -> None:
    from askwise.errors import AskwiseError
    from askwise.io.writing import write_table

    if taken := [name for name in [*tables, "model.askwise"] if (folder / name).exists()]:
        raise AskwiseError(f"{folder / taken[0]} is already there. Give --save a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AskwiseError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from None
    for name, table in tables.items():
        write_table(table, folder / name)


def _walk(model: Any, case: Any, number: int, truth: str) -> None:
    known: dict[str, float] = {}
    advice, rows = model.advise(known, **_POLICY), []
    while (item := advice.item) is not None:
        known[item] = case[item]
        advice = model.advise(known, **_POLICY)
        rows.append((item, f"{case[item]:g}", amount(advice.spent), verdict(vars(advice))))
    say(f"\nCase {number}, in truth {truth}:")
    say_table(("ask for", "answer", "spent", "prediction"), rows, right=[1, 2])
    say(f"  Stop: {advice.stop}.")
