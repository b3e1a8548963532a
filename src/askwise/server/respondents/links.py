"""The link by which a respondent comes, and the address to which they go at the end."""

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from askwise.errors import AskwiseError

ANONYMOUS = "anonymous-"
"""The start of the id that the page makes up for a link that has none."""
_NAME = re.compile(r"[A-Za-z][\w.-]{0,63}", re.ASCII)
_UNFILLED = re.compile(r"[{}]|^\[.*\]$|^<.*>$|^%.*%$|^#.*#$|^\*\|.*\|\*$|^\$\w+\$?$")
"""The ways in which panels and mailers write a placeholder, such as {{%PROLIFIC_PID%}} or [%rid%]."""
_LOOKS_LIKE_AN_ID = re.compile(
    r"id$|participant|respondent|subject|user|worker|token|ticket|^(code|tic)$", re.I
)
_TRACKING = re.compile(r"^utm_|^mc_|clk?id$|braid$|^igshid$|^srsltid$", re.I)
"""What advertisers and social networks add to any link that is shared."""
_log = logging.getLogger("askwise.server")


class Links:
    """See `create_app` for the arguments."""

    def __init__(
        self,
        id_parameter: str | None,
        ids: str | os.PathLike[str] | Iterable[str] | None,
        finish_url: str | None,
    ) -> None:
        if finish_url is not None and not re.fullmatch(r"https?://\S+", finish_url, re.IGNORECASE):
            raise AskwiseError(
                f"--finish-url must be an address that starts with https://, not {finish_url!r}."
            )
        if id_parameter is not None and not _NAME.fullmatch(id_parameter):
            raise AskwiseError(f"--id-parameter takes a name such as PROLIFIC_PID, not {id_parameter!r}.")
        self.id_parameter = id_parameter or "id"
        self._needs_id = id_parameter is not None
        self._ids = None if ids is None else _read_ids(ids)
        self._finish_url = finish_url

    def admits(self, id: str, parameters: dict[str, str]) -> bool:
        """The log says why not, since the respondent is only told that the link is not valid."""
        fault = self._fault(id, parameters)
        if fault:
            _log.warning("A respondent's link was refused: %s.", fault)
        return not fault

    def kept(self, parameters: dict[str, str]) -> dict[str, str]:
        """The parameters whose names can head a column."""
        return {name: value for name, value in parameters.items() if _NAME.fullmatch(name)}

    def finish_url(self, id: str, parameters: dict[str, str]) -> str | None:
        if self._finish_url is None:
            return None
        values = parameters | {"id": id, self.id_parameter: id}
        return re.sub(
            r"\{([\w.-]+)\}", lambda match: quote(values.get(match[1], ""), safe=""), self._finish_url
        )

    def _fault(self, id: str, parameters: dict[str, str]) -> str | None:
        """It quotes no value of the link."""
        own = {name: value for name, value in parameters.items() if not _TRACKING.search(name)}
        if any(_UNFILLED.search(value.strip()) for value in (id, *own.values())):
            return "it holds a placeholder that was not filled in"
        if id.startswith(ANONYMOUS):
            other_ids = [name for name in self.kept(own) if _LOOKS_LIKE_AN_ID.search(name)]
            if self._needs_id or self.id_parameter in parameters:
                return f"it has no {self.id_parameter}"
            if other_ids:
                return f"it has no id. If {other_ids[0]} is the id, serve with --id-parameter {other_ids[0]}"
        if self._ids is not None and id not in self._ids:
            return "its id is not among --ids"
        return None


def _read_ids(source: str | os.PathLike[str] | Iterable[str]) -> frozenset[str]:
    if isinstance(source, str | os.PathLike):
        try:
            source = Path(source).read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise AskwiseError(
                f"Cannot read --ids: {error}. It is a text file with one id on each line."
            ) from None
    ids = frozenset(str(id).strip() for id in source) - {""}
    if not ids:
        raise AskwiseError("--ids lists no id, so nobody could take part. Put one on each line.")
    return ids
