"""`askwise demo`."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise._utils.text import amount
from askwise.cli.printing import say, say_table, verdict
from askwise.policy.stops import REASONS

_READABLE_STEPS = 8


def demo(
    save: Annotated[
        Path | None, typer.Option(help="A folder in which to leave the cases, the prices and the model.")
    ] = None,
    effort: Annotated[float, typer.Option(help="Scales the time spent on fitting.")] = 1.0,
) -> None:
    """Fit on a breast cancer table, walk through two cases, and show the saving."""
    from askwise.cli import demo_data
    from askwise.estimators import Classifier

    past, new = demo_data.cases()
    prices = demo_data.prices()
    target = demo_data.TARGET
    if save is not None:
        _write(save, {"cases.csv": past, "new_cases.csv": new, "prices.csv": prices})
    say(f"Learning from {len(past)} breast biopsies of 30 measurements (Wolberg, Mangasarian and Street).")
    say(f"The prices are illustrative. All 30 would cost {amount(prices['cost'].sum())} a case.")
    model = Classifier(prices, effort=effort).fit(past.drop(columns=target), past[target])
    if save is not None:
        model.save(save / "model.askwise")

    say(textwrap.fill(model.info()["default_policy"]["sentence"], 100))

    say(f"\nTwo of {len(new)} new cases under that policy:")
    for row in _two_unlike_cases(model.replay(new)):
        say(f"\nCase {row + 1}, in truth {new.loc[row, target]}:")
        _walk_through(model, new.loc[row])
    report = model.evaluate(new, new[target])
    say(f"\nOn all {len(new)} new cases:")
    facts = report.to_dict()
    for paragraph in [report.headline, *facts["summary"], " ".join(facts["on_rivals"][:2])]:
        say(textwrap.fill(paragraph, 100))


def _two_unlike_cases(replayed: Any) -> list[int]:
    """The cheapest case, and one whose path is longer but still short enough to read."""
    paths = replayed.drop_duplicates("items").sort_values("cost", kind="stable")
    readable = paths[paths["items"].str.count(r"\|") < _READABLE_STEPS]
    return paths.index[[0, min(max(1, len(readable) - 1), len(paths) - 1)]].tolist()


def _write(folder: Path, tables: dict[str, Any]) -> None:
    from askwise.data.writing import write_table
    from askwise.errors import AskwiseError

    if taken := [name for name in [*tables, "model.askwise"] if (folder / name).exists()]:
        raise AskwiseError(f"{folder / taken[0]} is already there. Give --save a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AskwiseError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from None
    for name, table in tables.items():
        write_table(table, folder / name)


def _walk_through(model: Any, case: Any) -> None:
    known: dict[str, float] = {}
    rows = []
    advice = model.advise(known)
    while (item := advice.item) is not None:
        known[item] = case[item]
        advice = model.advise(known)
        rows.append((item, f"{case[item]:g}", amount(advice.spent), verdict(vars(advice))))
    say_table(("ask for", "answer", "spent", "prediction"), rows, right=[1, 2])
    say(f"  It stops because {REASONS[advice.stop]}.")
