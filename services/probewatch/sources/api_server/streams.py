"""One watch request, as a stream of lines. A quiet stream and a dead one look alike, so each says when it is alive.

Over HTTP, only the orderly end of a watch shows that. Over a WebSocket, the API server answers a ping behind the events
that it has written, and that costs it no request.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from enum import Enum, auto

import aiohttp

from probewatch.adapters.kubernetes.api import Api
from probewatch.errors import UnavailableError
from probewatch.sources.files.reading import MAX_LINE

PROOF_EVERY = 4  # Three fit into an answer's lease.
PATIENCE = 5  # A proof that is this much overdue will not come.
IDLE_EVERY = 2


class Sign(Enum):
    IDLE = auto()  # Nothing has come. It lets the reader notice when its own process has been frozen.
    ALIVE = auto()  # Everything that the API server had written has come.


async def over_http(
    api: Api, path: str, query: dict[str, str], seconds: int, must_end: Callable[[], bool]
) -> AsyncGenerator[bytes | Sign]:
    params = query | {"timeoutSeconds": str(seconds)}
    rest = b""
    async with api.request("GET", path, params=params, seconds=seconds + PATIENCE) as reply:
        while not must_end():
            yield Sign.IDLE
            try:
                async with asyncio.timeout(IDLE_EVERY) as pause:
                    chunk = await reply.content.readany()
            except TimeoutError:
                if pause.expired():
                    continue
                raise
            if not chunk:
                yield Sign.ALIVE
                return
            *whole, rest = (rest + chunk).split(b"\n")
            if len(rest) > MAX_LINE:
                raise UnavailableError(f"{api.where} sent an endless line in a watch")
            for line in filter(None, whole):
                yield line


async def over_websocket(api: Api, path: str, query: dict[str, str], seconds: int) -> AsyncGenerator[bytes | Sign]:
    """Raises `NoWebSocketError` if the API server, or a proxy before it, does not open one."""
    async with api.websocket(path, query | {"timeoutSeconds": str(seconds)}, MAX_LINE) as socket:
        pinged_at = time.monotonic()
        awaits_pong = False
        end = pinged_at + seconds + PATIENCE
        while time.monotonic() < end:
            yield Sign.IDLE
            if not awaits_pong and time.monotonic() - pinged_at >= PROOF_EVERY:
                pinged_at = time.monotonic()
                awaits_pong = True
                await socket.ping()
            due_in = pinged_at + (PATIENCE if awaits_pong else PROOF_EVERY) - time.monotonic()
            try:
                message = await socket.receive(min(max(due_in, 0.01), IDLE_EVERY))
            except TimeoutError:
                if awaits_pong and due_in <= IDLE_EVERY:
                    raise
                continue
            match message.type:
                case aiohttp.WSMsgType.TEXT:
                    yield message.data.encode()
                case aiohttp.WSMsgType.PONG:
                    awaits_pong = False
                    yield Sign.ALIVE
                case aiohttp.WSMsgType.PING:  # A proxy may ask too.
                    await socket.pong(message.data)
                case aiohttp.WSMsgType.CLOSE:
                    yield Sign.ALIVE
                    return
                case _:
                    raise UnavailableError(f"the watch of {api.where} broke: {message.data or 'the connection ended'}")
