"""Reads secrets from settings and files, and keeps them out of messages."""

import re
from pathlib import Path

from pydantic import SecretStr

from probewatch.errors import ProbewatchError


def read_secret(value: SecretStr | None, file: Path | None) -> str | None:
    if file is None:
        return value.get_secret_value() if value else None
    try:
        return file.read_text("utf-8-sig").strip("\r\n")
    except (OSError, UnicodeError) as error:
        raise ProbewatchError(f"cannot read {file}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from error


def without_secrets(url: str, *, keep_path: bool = True) -> str:
    """Hides a URL's login and query. Use `keep_path=False` for a webhook, whose path is often its secret."""
    url = re.sub(r"(?<=://).*@", "***@", url).partition("?")[0]
    return url if keep_path else re.sub(r"(://[^/]*)/.+", r"\1/***", url)
