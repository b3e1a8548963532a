"""Who may use the API: the bearer token, and the sites whose pages may call it."""

import hmac
import os
import re
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from askwise.errors import AskwiseError

TOKEN_VARIABLE = "ASKWISE_TOKEN"
_BEARER = HTTPBearer(scheme_name="token", auto_error=False)
_NO_TOKEN = "Send the server's token in a header: Authorization: Bearer TOKEN."


def read_token(given: str | None = None) -> str:
    """`given`, or else the token in the environment. Empty if there is none."""
    token = (os.environ.get(TOKEN_VARIABLE, "") if given is None else given).strip()
    if not re.fullmatch(r"[ -~]*", token):
        raise AskwiseError(
            f"The token ({TOKEN_VARIABLE}) holds characters that an HTTP header cannot carry. "
            "Use ASCII letters, digits and punctuation."
        )
    return token


def token_check(token: str) -> list[Any]:
    """The dependencies of a route that needs `token`. An empty token needs none."""

    async def check(given: Annotated[HTTPAuthorizationCredentials | None, Security(_BEARER)]) -> None:
        if given is None or not hmac.compare_digest(given.credentials.strip().encode(), token.encode()):
            raise HTTPException(401, _NO_TOKEN, {"WWW-Authenticate": "Bearer"})

    return [Depends(check)] if token else []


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
