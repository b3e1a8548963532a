"""Who may use the API: the bearer token, and the sites whose pages may call it."""

import hmac
import os
import re
from collections.abc import Iterable

from askwise.errors import AskwiseError

TOKEN_VARIABLE = "ASKWISE_TOKEN"


def read_token(given: str | None = None) -> str:
    """`given`, or else the token in the environment. Empty if there is none."""
    token = (os.environ.get(TOKEN_VARIABLE, "") if given is None else given).strip()
    if not re.fullmatch(r"[ -~]*", token):
        raise AskwiseError(
            f"The token ({TOKEN_VARIABLE}) holds characters that an HTTP header cannot carry. "
            "Use ASCII letters, digits and punctuation."
        )
    return token


def has_token(authorization: str, token: str) -> bool:
    """Whether an Authorization header holds `token`, compared in constant time."""
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())


def read_origins(given: str | Iterable[str]) -> list[str]:
    """The origins as a browser sends them: in lower case, and without a final slash or a default port."""
    origins = []
    for text in [given] if isinstance(given, str) else given:
        origin = text.strip().lower().removesuffix("/")
        if not re.fullmatch(r"\*|https?://[^/?#*\s]+", origin):
            raise AskwiseError(
                f"{text!r} is not an origin. Give the scheme and the host with no path, as in "
                "https://survey.example.org, or * for any."
            )
        origins.append(origin.removesuffix(":443" if origin.startswith("https:") else ":80"))
    return origins
