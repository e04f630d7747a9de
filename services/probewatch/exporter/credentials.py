"""Reads the headers with which the exporter logs in. No error quotes them."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from probewatch.errors import ProbewatchError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

MAX_CHARACTERS = 65_536
_HEADER = re.compile(r"([a-zA-Z0-9_.-]+):[ \t]*([ -~]+)")


def login_headers(settings: Settings) -> dict[str, str]:
    """The files are read at each call, so a rotated secret needs no restart."""
    headers = {}
    if file := settings.otlp_headers_file:
        for number, line in enumerate(_read(file).splitlines(), 1):
            if found := _HEADER.fullmatch(line.strip()):
                headers[found[1].lower()] = found[2]
            elif line.strip():
                raise ProbewatchError(f"{file} line {number} is not a header such as `X-Scope-OrgID: shop`")
    if file := settings.otlp_token_file:
        token = _read(file).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise ProbewatchError(f"{file} must hold one token, with no spaces")
        headers["authorization"] = f"Bearer {token}"
    if "authorization" in headers and "@" in urlsplit(settings.otlp_endpoint or "").netloc:
        raise ProbewatchError(f"{named('otlp_endpoint')} has a login, and a file gives another. Remove one of them.")
    return headers


def _read(file: Path) -> str:
    content = read_secret(None, file) or ""
    if len(content) > MAX_CHARACTERS:
        raise ProbewatchError(f"{file} is larger than the limit of 64 KiB")
    return content
