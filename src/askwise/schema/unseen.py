"""Recorded answers that a model cannot use. They are billed, count as no evidence, and get one warning."""

from typing import Any

from askwise.errors import listing, warn

NEW_CATEGORY = "A category that training never saw"
IMPOSSIBLE = "A value outside the codebook's range"

Unseen = dict[str, tuple[str, Any]]
"""For each column that held such an answer, the cause and the first of them."""


def warn_of_unseen(unseen: Unseen) -> None:
    for cause in (NEW_CATEGORY, IMPOSSIBLE):
        examples = [f"{listing([cell])} in {name!r}" for name, (why, cell) in unseen.items() if why == cause]
        if examples:
            rest = f", and in {len(examples) - 5} more columns" if len(examples) > 5 else ""
            warn(f"{cause} counts as no evidence: {', '.join(examples[:5])}{rest}.")
