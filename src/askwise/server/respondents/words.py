"""Every word that the respondent's page adds to the study's own, and the way its language writes numbers."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askwise.errors import AskwiseError, listing, suggestion
from askwise.schema.columns import AnswerError
from askwise.schema.typed import Convention

_SHIPPED = {file.stem: file for file in (Path(__file__).parent / "languages").glob("*.json")}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Words:
    texts: dict[str, str]
    convention: Convention

    def say(self, key: str, **facts: Any) -> str:
        text = _PLACEHOLDER.sub(lambda match: self._spelled(facts[match[1]]), self.texts[key])
        return re.sub(r" +([ .])", r"\1", text)  # An empty unit leaves a space.

    def of_mistake(self, error: AskwiseError) -> str:
        """What is wrong with an answer, with no column's name and nothing of the training data."""
        reason, facts = (error.reason, error.facts) if isinstance(error, AnswerError) else ("other", {})
        if reason == "range" and None in (facts["low"], facts["high"]):
            reason = "at_most" if facts["low"] is None else "at_least"
        if reason == "ambiguous_number":
            facts = dict(zip(("first", "second"), facts["readings"], strict=True))
        key = "error_date" if reason == "ambiguous_date" else f"error_{reason}"
        return self.say(key, **facts) if key in self.texts else self.say("error_other")

    def _spelled(self, fact: Any) -> str:
        if isinstance(fact, int | float):
            return f"{fact:.12g}".replace(".", self.convention.decimal or ".")
        return str(fact)


def read_words(source: str | os.PathLike[str]) -> Words:
    """From a shipped language such as "de", or a file. A file for a shipped language may leave words out."""
    path = Path(source)
    if not path.is_file() and path.name.removesuffix(".json") in _SHIPPED and path.parent == Path():
        path = _SHIPPED[path.stem]
    given = _read(path)
    english = _read(_SHIPPED["en"])
    if "language" not in given:
        raise AskwiseError(f'{source} must name the page\'s language, as in "language": "fr".')
    shipped = _SHIPPED.get(re.split("[-_]", given["language"].lower())[0])
    texts = given if shipped is None else _read(shipped) | given
    for key, text in given.items():
        if key not in english:
            raise AskwiseError(
                f"{source} has words for {key!r}, which the page lacks. {suggestion(key, english)}"
            )
        if unknown := set(_PLACEHOLDER.findall(text)).difference(_PLACEHOLDER.findall(english[key])):
            raise AskwiseError(
                f"In {source}, {key!r} cannot hold {listing(unknown)}. In English: {english[key]}"
            )
    if lacking := [key for key in english if key not in texts]:
        raise AskwiseError(f"{source} lacks the words for {listing(lacking)}. Translate {_SHIPPED['en']}.")
    # Plain English does not say which of its conventions is meant, so the training table's are kept.
    language = texts["language"]
    return Words(texts, Convention() if language == "en" else Convention.of(language))


def _read(path: Path) -> dict[str, str]:
    try:
        texts = json.loads(path.read_bytes())
    except OSError as error:
        raise AskwiseError(
            f"Cannot read the words {path}: {error.strerror}. "
            f"Name a JSON file, or one of {listing(sorted(_SHIPPED))}."
        ) from None
    except ValueError as error:
        raise AskwiseError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(texts, dict) or not all(isinstance(text, str) for text in texts.values()):
        raise AskwiseError(f"{path} must hold one object with text under each key, as {_SHIPPED['en']} does.")
    return texts
