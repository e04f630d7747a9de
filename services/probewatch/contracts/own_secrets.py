"""Keeps probewatch's own credentials out of its messages. `secrets.py` does that for those in a probe's output.

They get into a message in two ways: it names a URL, or it quotes a server or a library that repeats what it was given.
"""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

HIDDEN = "***"
SHORTEST_FRAGMENT = 6  # A word that shares so many characters in a row with a secret is taken for a part of it.
ESCAPING = "In a password, write / as %2F, ? as %3F, # as %23, @ as %40, and [ and ] as %5B and %5D"

_URL = re.compile(r"(?s)(?P<scheme>[\w+]+://)?(?:(?P<login>[^/?#]*)@)?(?P<hosts>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)")
_HOSTS = re.compile(r"(?:(?:\[[\w:.%]+\]|[\w.-]+)(?::\d{1,5})?(?:,|\Z))*")
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)+")


def _parts_of(url: str) -> re.Match[str] | None:
    """It is None if any part may be a password, as when that has a / that was not escaped."""
    parts = _URL.fullmatch(url)
    assert parts is not None  # Every part of it is optional.
    if not _HOSTS.fullmatch(parts["hosts"]):
        return None
    may_be_a_login = parts["login"] is not None or (parts["hosts"] and not _DOMAIN.fullmatch(parts["hosts"]))
    if may_be_a_login and "@" in parts["path"] + parts["query"]:
        return None
    return parts


def has_host_and_port(url: str) -> bool:
    """Ask this before a library is given a URL, because its own error would quote what it took for them."""
    try:
        _ = urlsplit(url).port
    except ValueError:
        return False
    return True


def without_secrets(url: str, *, keep_path: bool = True) -> str:
    """Hides a URL's login and query. Use `keep_path=False` for a webhook, whose path is often its secret."""
    parts = _parts_of(url)
    if parts is None:
        return re.sub(r"(?s)^([\w+]+://)?.*", rf"\1{HIDDEN}", url)
    login = "" if parts["login"] is None else f"{HIDDEN}@"
    path = parts["path"] if keep_path or parts["path"] in ("", "/") else f"/{HIDDEN}"
    return f"{parts['scheme'] or ''}{login}{parts['hosts']}{path}"


def secrets_in(url: str, *, keep_path: bool = True) -> list[str]:
    """What `without_secrets` hides, in each form in which it is sent."""
    parts = _parts_of(url)
    written = [url.partition("://")[2]]
    as_header = ""
    if parts:
        login = parts["login"] or ""
        written = [login, re.sub(r"[?&][\w.-]+=", " ", parts["query"]), "" if keep_path else parts["path"]]
        as_header = b64encode(unquote(login).encode(errors="replace")).decode()
    return [*written, *map(unquote, written), as_header]


def without_echoes(text: str, secrets: Iterable[str]) -> str:
    """For text from a server or a library. It may cut or escape a secret, so single words are compared."""
    joined = " ".join(secrets).casefold()
    words = set(re.findall(r"\w+", joined))
    fragments = _fragments_of(joined)

    def hidden(found: re.Match[str]) -> str:
        word = found[0].casefold()
        return HIDDEN if word in words or fragments & _fragments_of(word) else found[0]

    return re.sub(r"\w+", hidden, text)


def _fragments_of(text: str) -> set[str]:
    return {text[start : start + SHORTEST_FRAGMENT] for start in range(len(text) - SHORTEST_FRAGMENT + 1)}
