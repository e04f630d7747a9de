"""Chooses the HTTP proxy for a URL by the rules of kubectl and other Go programs.

Python's own rules know neither address ranges in `NO_PROXY`, which most clusters have there, nor that loopback is
never behind a proxy.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment


def proxy_for(url: str) -> str | None:
    variables = getproxies_environment()
    target = urlsplit(url)
    proxy = variables.get(target.scheme)
    host = target.hostname or ""
    if not proxy:
        return None
    port = target.port or (443 if target.scheme == "https" else 80)
    exceptions = ["localhost", "127.0.0.0/8", "::1", *variables.get("no", "").lower().split(",")]
    if any(_covers(exception.strip(), host, port) for exception in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(exception: str, host: str, port: int) -> bool:
    if exception == "*":
        return True
    if exception.count(":") == 1 or "]:" in exception:
        exception, _, only_port = exception.rpartition(":")
        if only_port != str(port):
            return False
    with suppress(ValueError):
        return ip_address(host) in ip_network(exception.strip("[]"), strict=False)
    domain = exception.removeprefix("*").removeprefix(".")
    return bool(domain) and (host == domain or host.endswith(f".{domain}"))
