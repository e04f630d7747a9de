"""Checks a request for the token that guards whatever names a namespace or a workload."""

import logging
from base64 import b64decode
from secrets import compare_digest
from typing import NamedTuple

from probewatch.errors import ProbewatchError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

log = logging.getLogger("probewatch")
SHORTEST_TOKEN = 16
_ASK_FOR_LOGIN = {"WWW-Authenticate": 'Basic realm="probewatch: any user, and the token as the password"'}


class Denial(NamedTuple):
    status: int
    reason: str
    headers: dict[str, str]


def read_token(settings: Settings) -> str | None:
    token = read_secret(settings.web_token, settings.web_token_file)
    if token is not None and len(token.strip()) < SHORTEST_TOKEN:
        raise ProbewatchError(
            f"the token needs at least {SHORTEST_TOKEN} characters. Change {named('web_token_file')}."
        )
    return token and token.strip()


def check_login(settings: Settings, authorization: str) -> Denial | None:
    """None if the request may read. The token's file is read each time, so that a new token counts at once."""
    try:
        token = read_token(settings)
    except ProbewatchError as error:
        log.error("%s", error)
        return Denial(503, "the server cannot read its token. Its log says why.", {})
    if token is None or compare_digest(_given_token(authorization), token.encode()):
        return None
    return Denial(
        401, "give the token as a bearer token or, in a browser, as the password of any user.", _ASK_FOR_LOGIN
    )


def _given_token(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode(errors="surrogateescape")
    try:
        return b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
