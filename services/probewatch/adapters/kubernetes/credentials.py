"""Where a server is, and how to log in to it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from probewatch.adapters.kubernetes.login_plugin import LoginPlugin


class Credentials(NamedTuple):
    server: str
    ca: Path | None
    cert: Path | None
    key: Path | None
    authorization: Callable[[], str | None]
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None
    plugin: LoginPlugin | None = None  # If there is one, it stands in the place of `cert`, `key` and `authorization`.
    impersonation: tuple[tuple[str, str], ...] = ()  # These are headers, and a name can come more than once.
