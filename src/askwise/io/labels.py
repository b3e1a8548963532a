"""Lists of coded answers and their labels, as a codebook writes them: "1=Never|2=Often"."""

import re
from collections.abc import Iterable, Mapping

from askwise.io.spelling import category_key


def split_list(text: str) -> list[str]:
    r"""The parts between the bars. A bar inside a part is written as \|."""
    parts = (part.replace(r"\|", "|").strip() for part in re.split(r"(?<!\\)\|", text))
    return [part for part in parts if part]


def join_list(parts: Iterable[str]) -> str:
    return "|".join(part.replace("|", r"\|") for part in parts)


def distinct_labels(labels: Mapping[str, str]) -> list[str]:
    """The label of each code. All show their code if one could be mistaken, as in 1=0|2=1."""
    codes = {category_key(code) for code in labels}
    keys = [category_key(label) for label in labels.values()]
    is_another_code = any(
        key in codes and key != category_key(code) for code, key in zip(labels, keys, strict=True)
    )
    if is_another_code or len(set(keys)) < len(keys):
        return [label if label == code else f"{code} = {label}" for code, label in labels.items()]
    return list(labels.values())
