"""`askwise info`."""

import json

from askwise._utils.text import amount
from askwise.cli.options import AsJson, ModelPath
from askwise.cli.printing import say, say_table

_SHOWN = 60


def info(model: ModelPath, as_json: AsJson = False) -> None:
    """Describe a model: its target, its items and its guarantee."""
    from askwise._core import model_file
    from askwise._core.description import describe
    from askwise.errors import listing

    facts = describe(model_file.load(model))
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    answer = f"one of {listing(facts['classes'], 12)}" if facts["classes"] else "a number"
    say(f"Predicts {facts['target']}, {answer}.")
    say(f"Method {facts['method']}, fitted on {facts['rows']:,} cases, horizon {facts['horizon']} items.")
    if facts["ordered"]:
        say("The items are time steps: there is no going back.")
    if facts["guarantee"]:
        say(f"Guarantee: {facts['guarantee']['sentence']}")
    say(f"\n{len(facts['items'])} items:")
    rows = [
        (
            row["item"],
            amount(row["cost"]),
            "" if row["columns"] == [row["item"]] else listing(row["columns"], 3) or "(a shared fee)",
            ", ".join(row["requires"]),
            row["question"],
        )
        for row in facts["fees"] + facts["items"]
    ]
    header = ("item", "cost", "columns", "requires", "question")
    used = [n for n in range(len(header)) if any(row[n] for row in rows)]
    say_table([header[n] for n in used], ([row[n] for n in used] for row in rows[:_SHOWN]), right=[1])
    if len(rows) > _SHOWN:
        say(f"  and {len(rows) - _SHOWN} more; --json lists them all.")
