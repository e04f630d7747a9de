"""Requests to the API server and the kubelet. The `kubernetes` package is loaded only to read a kubeconfig."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from probewatch.adapters.proxies import proxy_for
from probewatch.adapters.tls import client_context
from probewatch.contracts.own_secrets import ESCAPING, has_host_and_port, secrets_in, without_echoes, without_secrets
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError
from probewatch.settings import Settings, read_secret
from probewatch.settings.names import named

HEADERS_LIFE = 30.0  # The kubelet rotates a service account's token on disk, and an exec plugin renews its own.
CONNECT_TIMEOUT = 5.0


class Credentials(NamedTuple):
    server: str
    ca: Path | None
    cert: Path | None
    key: Path | None
    authorization: Callable[[], str | None]
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None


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
        return _from_kubeconfig(settings)
    if host and ":" in host:
        host = f"[{host}]"
    server = settings.api_server or f"https://{host}:{port}"
    ca = settings.service_account_dir / "ca.crt"
    return Credentials(server, ca, None, None, lambda: f"Bearer {read_secret(None, token)}")


def _from_kubeconfig(settings: Settings) -> Credentials:
    path = str(settings.kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube/config")
    if not any(Path(each).expanduser().is_file() for each in path.split(os.pathsep)):
        raise ProbewatchError(f"there is no kubeconfig at {path}. Give --kubeconfig FILE or set KUBECONFIG.")
    from kubernetes import client, config  # It costs a second and 50 MiB, which a pod need not pay.

    loaded = client.Configuration()
    loaded.proxy = None  # It takes one from the environment whatever NO_PROXY says. A kubeconfig may still set its own.
    try:
        config.load_kube_config(path, settings.context, loaded, persist_config=False)
    except Exception as error:  # It raises whatever the YAML parser, the file system or a plugin does.
        reason = error if isinstance(error, config.ConfigException | OSError) else "it is not a valid kubeconfig"
        raise ProbewatchError(f"cannot use {path}: {reason}") from error
    ca, cert, key = (Path(file) if file else None for file in (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file))

    def authorization() -> str | None:
        return next((str(each["value"]) for each in loaded.auth_settings().values()), None)

    server = settings.api_server or loaded.host
    if not has_host_and_port(server):
        raise ProbewatchError(f"cannot use {path}: its server has a bad host or port. {ESCAPING}")
    proxy = loaded.proxy or proxy_for(server)
    return Credentials(server, ca, cert, key, authorization, loaded.verify_ssl, loaded.tls_server_name, proxy)


def kubelet_credentials(settings: Settings, cluster: Credentials, url: str) -> Credentials:
    login = cluster
    if not url.startswith("https://"):
        login = cluster._replace(authorization=lambda: None)
    elif token := settings.kubelet_token_file:
        # The kubelet would go by a client certificate before a token.
        login = cluster._replace(cert=None, key=None, authorization=lambda: f"Bearer {read_secret(None, token)}")
    return login._replace(
        server=url,
        ca=settings.kubelet_ca or cluster.ca,
        verify=not settings.kubelet_insecure,
        server_name=settings.kubelet_server_name,
        proxy=None,
    )


class Api:
    def __init__(self, credentials: Credentials, label: str = "the API server") -> None:
        self.credentials = credentials
        self.where = f"{label} at {without_secrets(credentials.server)}"
        self._tls = client_context(credentials.ca, credentials.cert, credentials.key, verify=credentials.verify)
        self._headers: dict[str, str] = {}
        self._headers_at = -HEADERS_LIFE

    async def __aenter__(self) -> "Api":
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self._tls, limit=0))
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
        credentials = self.credentials
        with self._explained():
            async with self._session.request(
                method,
                credentials.server.rstrip("/") + path,
                headers=options.pop("headers", {}) | ({} if anonymous else await self._authorized()),
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=min(seconds, CONNECT_TIMEOUT)),
                server_hostname=credentials.server_name,
                proxy=credentials.proxy,
                allow_redirects=False,
                **options,
            ) as reply:
                if reply.status >= 300:
                    error = await self._refusal(reply, f"{method} {path}")
                    if "/namespaces/" in path:
                        error.without_names = (
                            f"{self.where} answered a request in one namespace with {reply.status}. "
                            "The service's log says which, and why."
                        )
                    raise error
                yield reply

    @asynccontextmanager
    async def websocket(
        self, path: str, query: dict[str, str], max_message: int
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """Pings and pongs are left to the caller."""
        credentials = self.credentials
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                socket = await self._session.ws_connect(
                    credentials.server.rstrip("/") + path,
                    params=query,
                    headers=await self._authorized(),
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
        async with self.request(method, path, **options) as reply:
            try:
                return await reply.json(content_type=None)
            except ValueError as error:
                raise UnavailableError(f"{self.where} did not answer {path} with JSON") from error

    async def _authorized(self) -> dict[str, str]:
        if time.monotonic() - self._headers_at >= HEADERS_LIFE:
            value = await asyncio.get_running_loop().run_in_executor(self._token_reader, self.credentials.authorization)
            if value and "@" in URL(self.credentials.server).raw_authority:
                raise RefusedError(f"{self.where} has a login in its URL, and a token too. Remove one of them.")
            self._headers = {"Authorization": value} if value else {}
            self._headers_at = time.monotonic()
        return self._headers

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
