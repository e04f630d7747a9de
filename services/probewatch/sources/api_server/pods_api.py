"""Pod state from the kubelet's own Pods API where it has one, and from the API server otherwise."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.sources.api_server.watching import Watch
from probewatch.sources.values import Json

RETRY_AFTER = 2.0
PING_EVERY = 2.0
Receive = Callable[[Json], None]


async def follow_pods(socket: Path, fallback: Watch, receive: Receive) -> None:
    dependency = Dependency("pods_api")
    falling_back: asyncio.Task[None] | None = None

    async def fall_back() -> None:
        async for line in fallback.lines():
            receive(line)

    def receive_local(line: Json) -> None:
        nonlocal falling_back
        if falling_back:
            falling_back.cancel()
            falling_back = None
        dependency.works()
        receive(line)

    try:
        while True:
            if _exists(socket):
                reason = await _follow_local(socket, receive_local)
                dependency.fails(f"the kubelet's Pods API at {socket} failed: {reason}")
            if falling_back is None:
                if dependency.has_worked:
                    receive({"at": time.time(), "type": "DISCONNECTED"})
                falling_back = asyncio.create_task(fall_back())
            ended, _ = await asyncio.wait([falling_back], timeout=RETRY_AFTER)
            if ended:
                falling_back.result()
    finally:
        if falling_back:
            falling_back.cancel()


def _exists(socket: Path) -> bool:
    try:
        return socket.is_socket()
    except PermissionError:
        return False


async def _follow_local(socket: Path, receive: Receive) -> str:
    """Returns why it ended."""
    from google.protobuf.message import DecodeError  # gRPC is loaded late, because most nodes never need it.
    from grpclib import GRPCError, Status
    from grpclib.client import Channel, UnaryStreamMethod, UnaryUnaryMethod
    from grpclib.exceptions import ProtocolError, StreamTerminatedError

    from probewatch.adapters.kubernetes import pods_protocol as protocol

    synced = asyncio.Event()

    async def watch() -> None:
        method = UnaryStreamMethod(channel, protocol.WATCH, protocol.WatchPodsRequest, protocol.WatchPodsEvent)
        initial: dict[str, Json] = {}
        async with method.open() as stream:
            await stream.send_message(protocol.WatchPodsRequest(), end=True)
            async for event in stream:
                kind = protocol.EVENT_TYPES.get(event.type)
                pod = protocol.decode_pod(event.pod)
                if kind == "INITIAL_SYNC_COMPLETE":
                    synced.set()
                    receive({"at": time.time(), "type": "LISTED", "items": list(initial.values()), "local": True})
                    initial.clear()
                elif kind and synced.is_set():
                    receive({"at": time.time(), "type": kind, "object": pod})
                elif kind == "DELETED":
                    initial.pop(pod.get("metadata", {}).get("uid"), None)
                elif kind:
                    initial[pod.get("metadata", {}).get("uid")] = pod

    async def ping() -> None:
        method = UnaryUnaryMethod(channel, protocol.GET, protocol.GetPodRequest, protocol.GetPodResponse)
        await asyncio.wait_for(synced.wait(), 10)
        while True:
            await asyncio.sleep(PING_EVERY)
            try:
                await method(protocol.GetPodRequest(podUID="no-such-pod"), timeout=2 * PING_EVERY)
            except GRPCError as error:
                if error.status not in (Status.NOT_FOUND, Status.RESOURCE_EXHAUSTED):
                    raise
            receive({"at": time.time(), "type": "BOOKMARK"})

    channel = Channel(path=str(socket))
    try:
        await together(watch(), ping())
    except (GRPCError, OSError, ProtocolError, StreamTerminatedError, DecodeError) as error:
        return str(getattr(error, "message", None) or error) or "no answer in time"
    finally:
        channel.close()
    return "the stream ended"
