"""Answers that say nothing of what was asked. Each is written as its `category_key`."""

import re

REFUSALS = frozenset(
    f"{subject}{wish} {verb}"
    for subject in ("", "i ", "i'd ", "i would ", "would ")
    for wish in (
        *("prefer not to", "choose not to", "rather not", "do not wish to", "don't wish to"),
        *("decline to", "declined to", "refuse to", "refused to"),
    )
    for verb in ("say", "answer", "respond", "disclose", "state")
)
"""These are no evidence in any column."""

UNDECIDED = frozenset(
    f"{subject}{words}"
    for subject in ("", "i ")
    for words in (
        *("don't know", "dont know", "do not know", "don't remember", "do not remember"),
        *("can't say", "cannot say", "can't choose", "can't remember"),
    )
) | {
    *("dk", "not sure", "unsure", "no idea", "no opinion", "no answer", "no response", "unable to say"),
    *("refused", "refusal", "declined", "n/a", "not applicable", "does not apply", "doesn't apply"),
    # German, French, Spanish, Italian, Portuguese and Dutch.
    *("weiss nicht", "keine angabe", "ne sait pas", "je ne sais pas", "sans opinion", "no sabe", "no sé"),
    *("no contesta", "ns/nc", "non so", "não sei", "weet niet"),
}
"""These are no evidence beside a scale or among numbers. Among other categories they are one more."""

UNKNOWN = frozenset(
    {
        *("unk", "unknown", "not known", "not recorded", "not done", "not measured", "not asked", "skipped"),
        *("not answered", "not available", "not ascertained", "inapplicable", "not in universe"),
    }
)
"""These are empty cells beside a scale or among numbers."""


def is_nonanswer(key: str) -> bool:
    """Also true of answers that join two, as "don't know / not applicable" does."""
    if key in REFUSALS or key in UNDECIDED:
        return True
    parts = re.split(r"/| or | - ", key.replace("n/a", "dk"))
    return len(parts) > 1 and all(is_nonanswer(part.strip()) for part in parts)
