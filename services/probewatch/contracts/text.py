"""Makes text from a probe safe to store and to show."""

import re
from urllib.parse import quote

from probewatch.contracts.secrets import redact

__all__ = ["MESSAGE_LIMIT", "clean_message", "printable", "redact"]

MESSAGE_LIMIT = 1000
_SCANNED = 4 * MESSAGE_LIMIT
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clean_message(text: str) -> str:
    """Redacts credentials, then caps the length: the other order could leave half a password."""
    cleaned = text[:_SCANNED].strip().encode(errors="replace").decode()
    if len(text) > _SCANNED:
        cleaned = cleaned[:MESSAGE_LIMIT] + re.sub(r"(?<!\S)\S*\Z", "", cleaned[MESSAGE_LIMIT:])
        cleaned = re.sub(r"(://[^\s/:@]{0,200}:)[^\s@]{200,}\Z", r"\1[redacted]", cleaned)
    cleaned = redact(cleaned)
    cut = len(cleaned) > MESSAGE_LIMIT or len(text) > _SCANNED
    return cleaned[: MESSAGE_LIMIT - 1] + "…" if cut else cleaned


def printable(text: str) -> str:
    """One line, with control and direction characters written as escapes."""
    if text.isprintable():  # A page has thousands of values, and this is the quicker test.
        return text
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


_NEEDS_NO_ESCAPE = re.compile(r"[A-Za-z0-9._~-]*")


def percent_encoded(name: str) -> str:
    """Kubernetes' own names need no escape, and finding that out is far quicker than `quote` is."""
    return name if _NEEDS_NO_ESCAPE.fullmatch(name) else quote(name, safe="")
