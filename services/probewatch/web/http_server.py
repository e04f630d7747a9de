"""Runs the app on uvicorn, inside the service's own event loop, with bounded connections."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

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
    """uvicorn closes a connection that is idle after a reply, but not one that never finishes a request.

    It also counts idle connections against its limit, so anybody could lock every reader out by opening that many.
    Here the one that has been idle longest makes room.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.idle_since = self.loop.time()
        self._check_later()
        if len(self.connections) >= MAX_CONNECTIONS:
            self._make_room()

    def on_response_complete(self) -> None:
        self.idle_since = self.loop.time()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        super().connection_lost(exc)

    @property
    def is_idle(self) -> bool:
        has_answered = self.cycle is None or self.cycle.response_complete
        return has_answered and not self.transport.get_write_buffer_size()

    def _make_room(self) -> None:
        others = cast("set[_Connection]", self.connections - {self})
        idle = [other for other in others if other.is_idle]
        if idle:
            longest = min(idle, key=lambda other: other.idle_since)
            self.connections.discard(longest)  # It would otherwise count until the event loop's next turn.
            longest.transport.close()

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
