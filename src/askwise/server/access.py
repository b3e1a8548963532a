"""Who may use the API: the bearer token."""

import hmac
import os
import re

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


def bears(authorization: str, token: str) -> bool:
    """Whether an Authorization header holds `token`, in a time that does not tell how near it came."""
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())
