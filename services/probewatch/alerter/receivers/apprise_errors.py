"""Says why Apprise failed, without repeating any part of a URL.

Apprise reports a failure only in its log, and its lines and exceptions quote tokens. So its log is kept out of ours,
and only causes that are known here are taken from it.
"""

import logging
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import unquote

from probewatch.contracts.own_secrets import without_echoes

LINES_KEPT = 20
_CAUSES = {
    "Connection refused": "the connection was refused",
    "timed out": "it did not answer in time",
    "CERTIFICATE_VERIFY_FAILED": "its certificate cannot be verified",
    "SSL": "TLS failed",
    "STARTTLS": "it does not offer TLS",
    "Name or service not known": "its name cannot be resolved",
    "name resolution": "its name cannot be resolved",
    "unreachable": "there is no route to it",
    "ProxyError": "the proxy failed",
    "Connection aborted": "it closed the connection",
    "no Email recipients": "the URL has no valid recipient",
}
_STATUS = re.compile(r"error=(\d{3})\b|\((\d{3}), b['\"]")  # The first is HTTP's, and the second is SMTP's.
_lines: ContextVar[deque[str]] = ContextVar("lines")


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lines = _lines.get(None)
        line = record.getMessage()
        # Other lines quote the message, and so a probe's own errors.
        if lines is not None and (record.levelno >= logging.WARNING or re.match(r"[\w/ ]*Exception: ", line)):
            lines.append(line)


def take_over_log() -> None:
    logger = logging.getLogger("apprise")
    logger.handlers = [_Collector()]
    logger.propagate = False
    logger.setLevel(logging.DEBUG)
    logging.getLogger("urllib3.connection").setLevel(logging.ERROR)  # Its warning of a bad header quotes the URL.


@contextmanager
def collected_lines() -> Iterator[deque[str]]:
    """What Apprise logs about failures in this thread."""
    lines = deque[str](maxlen=LINES_KEPT)
    token = _lines.set(lines)
    try:
        yield lines
    finally:
        _lines.reset(token)


def cause_in(lines: deque[str]) -> str:
    text = "\n".join(lines)
    if found := _STATUS.search(text):
        return f"it answered {found[1] or found[2]}"
    return next((cause for phrase, cause in _CAUSES.items() if phrase in text), "it refused the message")


def complaint_about(url: str, error: Exception) -> str:
    """Apprise quotes the bad value in brackets or after a colon. Any other word that the URL has is hidden too."""
    values = re.sub(r"^\w+://|[?&]\w+=", " ", unquote(url))
    sentence = re.sub(r"(?s) ?\(.*\)|: .*", "", str(error)).rstrip(". ")
    return without_echoes(sentence, [values])
