"""Opens the view's Redis from a URL, alike for its writers and its readers. redis-py has no URL for Sentinel."""

import re
from types import ModuleType
from typing import Any
from urllib.parse import unquote

from probewatch.contracts.own_secrets import ESCAPING, has_host_and_port

_SENTINEL_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<sentinels>[^@/]+)/(?P<primary>[^/?]+)(?:/(?P<db>\d+))?/?"
)
_SENTINEL_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?")
_SENTINEL_PORT = 26379
# An @ after the host ends a password that has a /, ? or # in it. Only a socket's path or an option can really have one.
_BROKEN_LOGIN = re.compile(r"(?s)[^/]*//[^/?#]+(?=[/?#])(?:(?!\?\w+=).)*@")


def open_redis(library: ModuleType, url: str, options: dict[str, Any]) -> tuple[Any, list[Any]]:
    """Returns the client, and the Sentinels' clients, which must be closed with it. Nothing is connected yet.

    `library` is `redis` or `redis.asyncio`. `options` go to it, and `sentinel_kwargs` among them to the Sentinels.
    """
    options = dict(options)
    for_sentinels = options.pop("sentinel_kwargs", {})
    is_sentinel = "+sentinel://" in url
    if _BROKEN_LOGIN.match(url) or not (is_sentinel or has_host_and_port(url)):
        raise ValueError(f"the Redis URL has a bad host or port. {ESCAPING}")
    if not is_sentinel:
        return library.Redis.from_url(url, **options), []
    parts = _SENTINEL_URL.fullmatch(url)
    if not parts:
        raise ValueError("expected redis+sentinel://HOST:PORT,HOST:PORT/NAME, with the primary's name at the end")
    from_url = {"username": parts["user"], "password": parts["password"]}
    options |= {name: unquote(value) for name, value in from_url.items() if value}
    if parts["db"]:
        options["db"] = int(parts["db"])
    if parts["scheme"] == "rediss":
        options["ssl"] = True
    # Sentinels have logins of their own, so they share only the transport.
    transport = {name: value for name, value in options.items() if name.startswith(("socket_", "ssl", "retry"))}
    addresses = [_sentinel_address(each) for each in parts["sentinels"].split(",")]
    sentinel = library.Sentinel(addresses, sentinel_kwargs=transport | for_sentinels, **options)
    return sentinel.master_for(unquote(parts["primary"])), sentinel.sentinels


def _sentinel_address(text: str) -> tuple[str, int]:
    found = _SENTINEL_ADDRESS.fullmatch(text)
    if not found:
        raise ValueError("expected each Sentinel as HOST:PORT")
    return found[1] or found[2], int(found[3] or _SENTINEL_PORT)
