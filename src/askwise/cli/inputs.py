"""The files that the commands read under a fitted model."""

from pathlib import Path
from typing import Any

from askwise._core.fitted import Fitted
from askwise.catalog.price_list import read_prices
from askwise.errors import AskwiseError
from askwise.io.reading import Reading
from askwise.io.tables import find_column, read_table
from askwise.schema.images import is_images, open_images


def priced(policy: dict[str, Any], reading: Reading) -> dict[str, Any]:
    """The policy options, with new prices read by the same decimal mark as the cases."""
    if "catalog" not in policy:
        return policy
    return policy | {"catalog": read_prices(policy["catalog"], reading.decimal)}


def labelled(fitted: Fitted, data: Path, reading: Reading, target: str | None = None) -> tuple[Any, Any]:
    """The cases in `data`, with every column, and their outcomes, which are in `target` if it is given."""
    if is_images(data):
        return open_images(data), None
    name = target or fitted.target.name
    frame = read_table(data, reading, expect=[*fitted.schema.names, name])
    try:
        return frame, frame[find_column(frame, name)]
    except AskwiseError as error:
        raise AskwiseError(f"{error} Name the column of outcomes with --target.") from None
