"""Decides who may read, and under which path. It comes before every route."""

import ipaddress
import logging
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from probewatch.contracts.api import Refusal
from probewatch.errors import ProbewatchError
from probewatch.runtime.login import check_login, read_token
from probewatch.settings import Settings
from probewatch.settings.names import named

log = logging.getLogger("probewatch")
# A kubelet or a load balancer asks for these without a token. They say only "ok".
OPEN_PATHS = frozenset({"/healthz", "/readyz"})
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_settings(settings: Settings, host: str) -> None:
    if read_token(settings) is None and not (is_loopback(host) or settings.login_by_proxy):
        raise ProbewatchError(
            f"anybody who can reach {host} could read the history. Give it a token with {named('web_token_file')}, "
            f"or set {named('login_by_proxy')} if a proxy does the login."
        )


class Access:
    def __init__(self, app: ASGIApp, settings: Settings, host: str) -> None:
        self._app = app
        self._settings = settings
        self._prefix = settings.path_prefix.rstrip("/")
        self._checks_host = is_loopback(host)
        self._own_host = urlsplit(settings.page_url or "").hostname

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        # Some proxies take the prefix off and others leave it on. Every link is relative, so both work.
        path = scope["path"]
        if self._prefix and path.startswith(f"{self._prefix}/"):
            scope["path"] = path.removeprefix(self._prefix)
        answer: ASGIApp = self._refusal(scope) or self._app
        if self._prefix and path == self._prefix and answer is self._app:
            query = scope["query_string"].decode("latin-1")
            answer = RedirectResponse(f"{self._prefix}/?{query}".rstrip("?"))
        try:
            await answer(scope, receive, send_with_headers)
        except Exception:  # The framework has answered with a 500, and the server's own log is switched off.
            log.exception("%s failed", scope["path"])

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        # Any web page can make a browser ask 127.0.0.1, under a name that the page's owner points there.
        if self._checks_host and not self._is_own(headers.get("host", "")):
            return _refuse(403, f"this host name is not the page's. If it is a proxy's, set {named('page_url')}.")
        if scope["path"] in OPEN_PATHS:
            return None
        # The framework decodes a header as Latin-1, and a token may be any UTF-8 text.
        authorization = headers.get("authorization", "").encode("latin-1").decode(errors="surrogateescape")
        denial = check_login(self._settings, authorization)
        return _refuse(*denial) if denial else None

    def _is_own(self, host_header: str) -> bool:
        try:
            host = urlsplit(f"//{host_header}").hostname
        except ValueError:
            return False
        return host is not None and (is_loopback(host) or host == self._own_host)


def _refuse(status: int, error: str, headers: dict[str, str] | None = None) -> Response:
    return Response(Refusal(error=error).encode(), status, headers, media_type="application/json")
