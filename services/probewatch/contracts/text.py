"""Makes text from a probe safe to store and to show."""

import re

MESSAGE_LIMIT = 1000
_SCANNED = 4 * MESSAGE_LIMIT
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|private|account)[_-]?key|credentials?|signature)"
)
_CREDENTIALS = [
    # Greedy up to the last @, because passwords hold unescaped @ and / in practice.
    re.compile(r"(://[^\s/:@\"']{0,200}:)(?!\d{1,5}(?:/|\s|\"|$))[^\s\"]+(?=@)"),
    re.compile(r"(://)[\w.~-]{20,}(?=@)"),
    re.compile(r"(?<![\w/:])([\w.-]{1,64}:)[^\s@\"]+(?=@(?:tcp|unix)\()"),
    re.compile(r"(?i)(\bauthorization\\?[\"']?\s*[:=]\s*\[?\\?[\"']?(?:(?:bearer|basic|token)\s+)?)[^\s\"'\\\]]+"),
    re.compile(r"(?i)(\bbearer\s+)[\w.~+/=-]{6,}"),
    re.compile(r"(?i)([?&;][\w.-]{0,40}(?:key|sig|auth|jwt|session|sessionid|secret\w{0,20})=)[^\s&\"'\\]+"),
    re.compile(rf"(?i)({_SECRET_NAME}\\?[\"']?\s*[:=]\s*\\?[\"'])[^\"'\\]+"),
    re.compile(rf"(?i)({_SECRET_NAME}=|(?:password|secret|api[_-]?key|[_-]token):[ \t]*)[^\s&\"'\\]+"),
    re.compile(r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
]
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str) -> str:
    for pattern in _CREDENTIALS:
        text = pattern.sub(r"\1[redacted]", text)
    return text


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
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
