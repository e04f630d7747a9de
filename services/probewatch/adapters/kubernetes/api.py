"""Requests to the API server and the kubelet."""

import asyncio
import os
import ssl
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp
from yarl import URL

from probewatch.adapters.kubernetes.credentials import Credentials
from probewatch.adapters.kubernetes.kubeconfig import from_kubeconfig
from probewatch.adapters.kubernetes.login_plugin import Login
from probewatch.adapters.tls import client_context
from probewatch.contracts.own_secrets import secrets_in, without_echoes, without_secrets
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

HEADERS_LIFE = 30.0  # The kubelet rotates a service account's token on disk.
CONNECT_TIMEOUT = 5.0
BUSY_RETRIES = 10  # That is kubectl's number.
BUSY_PATIENCE = 60.0


class StatusError(UnavailableError):
    def __init__(self, message: str, status: int, retry_after: float = 1) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class NoWebSocketError(Exception):
    """A WebSocket could not be opened. An ordinary request will work, or say why not."""


class ForbiddenError(RefusedError):
    """The login was accepted, and this request was not."""


def find_credentials(settings: Settings) -> Credentials:
    if (settings.api_server or "").startswith("http://") and not settings.kubeconfig:
        # A plain HTTP server, such as `kubectl proxy`, is sent no credentials.
        return Credentials(settings.api_server or "", None, None, None, lambda: None)
    token = settings.service_account_dir / "token"
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if settings.kubeconfig or not token.exists() or not (settings.api_server or host):
        return from_kubeconfig(settings)
    if host and ":" in host:
        host = f"[{host}]"
    server = settings.api_server or f"https://{host}:{port}"
    ca = settings.service_account_dir / "ca.crt"
    return Credentials(server, ca, None, None, lambda: f"Bearer {read_secret(None, token)}")


def kubelet_credentials(settings: Settings, cluster: Credentials, url: str) -> Credentials:
    login = cluster
    if not url.startswith("https://"):
        login = cluster._replace(plugin=None, authorization=lambda: None)
    elif token := settings.kubelet_token_file:
        # The kubelet would go by a client certificate before a token.
        login = cluster._replace(
            cert=None, key=None, plugin=None, authorization=lambda: f"Bearer {read_secret(None, token)}"
        )
    return login._replace(
        server=url,
        ca=settings.kubelet_ca or cluster.ca,
        verify=not settings.kubelet_insecure,
        server_name=settings.kubelet_server_name,
        proxy=None,
        impersonation=(),
    )


class Api:
    def __init__(self, credentials: Credentials, label: str = "the API server") -> None:
        self.credentials = credentials
        self.where = f"{label} at {without_secrets(credentials.server)}"
        self._tls = client_context(credentials.ca, credentials.cert, credentials.key, verify=credentials.verify)
        self._login: Login | None = None  # It is the plugin's latest.
        self._headers: dict[str, str] = {}
        self._headers_at = -HEADERS_LIFE

    async def __aenter__(self) -> "Api":
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        # Look-ups of names share asyncio's own threads, and can fill them all while DNS is down.
        self._token_reader = ThreadPoolExecutor(1)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()
        self._token_reader.shutdown(wait=False)

    @asynccontextmanager
    async def request(
        self, method: str, path: str, *, seconds: float = 30, anonymous: bool = False, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises `RefusedError`, `StatusError` or `UnavailableError`, each with the cause and the remedy."""
        with self._explained():
            options["timeout"] = aiohttp.ClientTimeout(total=seconds, sock_connect=min(seconds, CONNECT_TIMEOUT))
            async with await self._send(method, path, anonymous=anonymous, **options) as reply:
                if reply.status >= 300:
                    error = await self._refusal(reply, f"{method} {path}")
                    if "/namespaces/" in path:
                        error.without_names = (
                            f"{self.where} answered a request in one namespace with {reply.status}. "
                            "The service's log says which, and why."
                        )
                    raise error
                yield reply

    async def _send(self, method: str, path: str, *, anonymous: bool, **options: Any) -> aiohttp.ClientResponse:
        credentials = self.credentials
        own_headers = options.pop("headers", {})
        may_log_in_again = not anonymous
        while True:
            headers = [*own_headers.items(), *([] if anonymous else await self._authorized())]
            login = self._login
            reply = await self._session.request(
                method,
                credentials.server.rstrip("/") + path,
                headers=headers,
                ssl=self._tls,
                server_hostname=credentials.server_name,
                proxy=credentials.proxy,
                allow_redirects=False,
                **options,
            )
            if reply.status != 401 or not (may_log_in_again and credentials.plugin and login):
                return reply
            # A login can be revoked before it expires. The request was not carried out, so it is safe to repeat.
            reply.release()
            credentials.plugin.forget(login)
            may_log_in_again = False

    @asynccontextmanager
    async def websocket(
        self, path: str, query: dict[str, str], max_message: int
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """Pings and pongs are left to the caller."""
        credentials = self.credentials
        headers = await self._authorized()
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                socket = await self._session.ws_connect(
                    credentials.server.rstrip("/") + path,
                    params=query,
                    headers=headers,
                    ssl=self._tls,
                    origin=str(URL(credentials.server).origin()),  # The API server refuses a WebSocket that has none.
                    timeout=aiohttp.ClientWSTimeout(ws_close=0.1),
                    server_hostname=credentials.server_name,
                    proxy=credentials.proxy,
                    autoping=False,
                    max_msg_size=max_message,
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise NoWebSocketError from error
        with self._explained():
            async with socket:
                yield socket

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
            remedy = "Check its CA."
            if "kubelet" in self.where:
                remedy = f"Check {named('kubelet_ca', 'kubelet_server_name')}."
            raise RefusedError(f"cannot verify the certificate of {self.where}: {reason}. {remedy}") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            number = getattr(error, "errno", None)
            reason = os.strerror(number) if number and number > 1 else self.quote(error) or "no answer in time"
            raise UnavailableError(f"cannot reach {self.where}: {reason}") from error

    def quote(self, said: object) -> str:
        """What the server, a proxy or aiohttp has said, without the logins that it may repeat."""
        secrets = [*self._headers.values(), *secrets_in(self.credentials.server)]
        secrets += secrets_in(self.credentials.proxy or "")
        return without_echoes(" ".join(str(said).split()), secrets)[:300]

    async def json(self, method: str, path: str, **options: Any) -> Any:
        """A read that the server is too busy for is tried again, when the server says. A writer paces itself."""
        gives_up_at = time.monotonic() + BUSY_PATIENCE
        for _ in range(BUSY_RETRIES if method == "GET" else 0):
            try:
                return await self._json_once(method, path, **options)
            except StatusError as error:
                if error.status != 429 or time.monotonic() + error.retry_after > gives_up_at:
                    raise
                await asyncio.sleep(error.retry_after)
        return await self._json_once(method, path, **options)

    async def _json_once(self, method: str, path: str, **options: Any) -> Any:
        async with self.request(method, path, **options) as reply:
            try:
                return await reply.json(content_type=None)
            except ValueError as error:
                raise UnavailableError(f"{self.where} did not answer {path} with JSON") from error

    async def _authorized(self) -> list[tuple[str, str]]:
        """Renews the login if that is due, and returns its headers."""
        if plugin := self.credentials.plugin:
            login = await plugin.login()
            if login is not self._login:
                self._authorize_with(login.token and f"Bearer {login.token}")
                if login.certificate_and_key != (self._login and self._login.certificate_and_key):
                    self._tls = self._tls_with(login.certificate_and_key)  # No connection of another context is reused.
                self._login = login
        elif time.monotonic() - self._headers_at >= HEADERS_LIFE:
            loop = asyncio.get_running_loop()
            self._authorize_with(await loop.run_in_executor(self._token_reader, self.credentials.authorization))
            self._headers_at = time.monotonic()
        return [*self._headers.items(), *self.credentials.impersonation]

    def _authorize_with(self, value: str | None) -> None:
        if value and "@" in URL(self.credentials.server).raw_authority:
            raise RefusedError(f"{self.where} has a login in its URL, and a token too. Remove one of them.")
        self._headers = {"Authorization": value} if value else {}

    def _tls_with(self, certificate_and_key: str | None) -> ssl.SSLContext:
        context = client_context(self.credentials.ca, None, None, verify=self.credentials.verify)
        if certificate_and_key:
            with tempfile.NamedTemporaryFile("w") as file:  # Python loads a key only from a file.
                print(certificate_and_key, file=file, flush=True)
                try:
                    context.load_cert_chain(file.name, password="")
                except ssl.SSLError as error:
                    raise RefusedError("the login plugin's certificate is not PEM, or its key does not fit") from error
        return context

    async def _refusal(self, reply: aiohttp.ClientResponse, request: str) -> ProbewatchError:
        try:
            message = str((await reply.json())["message"])
        except (aiohttp.ContentTypeError, ValueError, KeyError, TypeError):
            message = await reply.text(errors="replace")
        message = self.quote(message)
        if reply.status == 401:
            return RefusedError(f"{self.where} refused the login (401). Check the token or the client certificate.")
        if reply.status == 403:
            return ForbiddenError(f"{self.where} denied permission: {message}. Grant the role in docs/install.md.")
        wait = reply.headers.get("Retry-After", "")
        retry_after = min(int(wait), 300) if wait.isdecimal() else 1
        return StatusError(f"{self.where} answered {request} with {reply.status}: {message}", reply.status, retry_after)
