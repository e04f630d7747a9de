"""Runs the app on uvicorn, inside the service's own event loop, with bounded connections."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 256
IDLE_CONNECTION_LIFE = 10


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service stops this with its other work."""
        yield


class _Connection(H11Protocol):
    """uvicorn closes a connection that is idle after a reply, but not one that never finishes a request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        super().connection_lost(exc)

    def _check_later(self) -> None:
        self._check = self.loop.call_later(IDLE_CONNECTION_LIFE, self._close_unless_used, self.cycle)

    def _close_unless_used(self, last_request: object) -> None:
        if self.cycle is last_request:
            self.transport.close()  # It first sends what is left of a reply.
        else:
            self._check_later()


async def serve_http(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        http=_Connection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=IDLE_CONNECTION_LIFE,
    )
    await _Server(config).serve([listener])
