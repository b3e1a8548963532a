"""Answers that say nothing of what was asked. Each is written as its `category_key`."""

REFUSALS = frozenset(
    f"{subject}{wish} to {verb}"
    for subject in ("", "i ", "i'd ", "i would ")
    for wish in ("prefer not", "choose not", "decline", "declined", "refused", "do not wish")
    for verb in ("say", "answer", "respond", "disclose")
) | {"rather not say", "i'd rather not say", "i would rather not say"}
"""These are no evidence in any column."""

UNDECIDED = frozenset(
    f"{subject}{words}"
    for subject in ("", "i ")
    for words in ("don't know", "dont know", "do not know", "don't remember", "can't say", "cannot say")
) | {
    *("dk", "not sure", "unsure", "no opinion", "no answer", "no response", "refused", "declined"),
    *("n/a", "not applicable", "does not apply", "doesn't apply"),
}
"""These are no evidence beside a scale or among numbers. Among other categories they are one more."""

UNKNOWN = frozenset({"unk", "unknown", "not known", "not recorded", "not done", "not measured"})
"""These are empty cells beside a scale or among numbers."""


def is_nonanswer(key: str) -> bool:
    """Also true of answers that join two, as "don't know / not applicable" does."""
    if key in REFUSALS or key in UNDECIDED:
        return True
    return "/" in key and all(is_nonanswer(part.strip()) for part in key.replace("n/a", "dk").split("/"))
