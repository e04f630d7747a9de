"""Serves the kubelet's Pods API from the agent's own answers, for nodes whose kubelet has none.

It returns an error rather than an answer that may be out of date. Each client has a rate limit, and a slow watcher
is disconnected, so no client can hold up the agent.
"""

import asyncio
import os
import socket
import struct
import time
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.server import Server, Stream

from probewatch.adapters.kubernetes import pods_protocol as protocol
from probewatch.adapters.library_internals import socket_of
from probewatch.agent.local_readiness import LocalReadiness
from probewatch.agent.served_pod import served_pod
from probewatch.core.budget import Budget
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.settings.names import named

CALLS_PER_SECOND = 100
MAX_CLIENTS = 1024
MAX_WATCHERS = 256
MAX_BEHIND = 100  # A watcher may have this many groups of changes waiting.
SEND_TIMEOUT = 10.0


class WatchEvent(NamedTuple):
    type: int
    pod: bytes


class PodsService:
    def __init__(self, readiness: LocalReadiness) -> None:
        self._readiness = readiness
        self._pods: dict[str, bytes] = {}
        self._watchers: set[asyncio.Queue[list[WatchEvent] | GRPCError]] = set()
        self._budgets = OrderedDict[object, Budget]()
        self.note_changes(set(readiness.entries))

    def __mapping__(self) -> dict[str, Handler]:
        unary = Cardinality.UNARY_UNARY
        streaming = Cardinality.UNARY_STREAM
        return {
            protocol.LIST: Handler(self._list, unary, protocol.ListPodsRequest, protocol.ListPodsResponse),
            protocol.GET: Handler(self._get, unary, protocol.GetPodRequest, protocol.GetPodResponse),
            protocol.WATCH: Handler(self._watch, streaming, protocol.WatchPodsRequest, protocol.WatchPodsEvent),
        }

    async def _list(self, stream: Stream[Any, Any]) -> None:
        await self._admit(stream)
        if unknown := self._why_unknown():
            raise unknown
        await stream.send_message(protocol.ListPodsResponse(pods=list(self._pods.values())))

    async def _get(self, stream: Stream[Any, Any]) -> None:
        uid = (await self._admit(stream)).podUID
        if unknown := self._why_unknown(uid if uid in self._readiness.entries else None):
            raise unknown
        if uid not in self._pods:
            raise GRPCError(Status.NOT_FOUND, "this node has no pod with that UID")
        await stream.send_message(protocol.GetPodResponse(pod=self._pods[uid]))

    async def _watch(self, stream: Stream[Any, Any]) -> None:
        await self._admit(stream)
        if unknown := self._why_unknown():
            raise unknown
        if len(self._watchers) >= MAX_WATCHERS:
            raise GRPCError(Status.RESOURCE_EXHAUSTED, "too many watchers")
        queue: asyncio.Queue[list[WatchEvent] | GRPCError] = asyncio.Queue()
        initial = [WatchEvent(protocol.ADDED, pod) for pod in self._pods.values()]
        queue.put_nowait([*initial, WatchEvent(protocol.INITIAL_SYNC_COMPLETE, b"")])
        self._watchers.add(queue)
        try:
            while not isinstance(changes := await queue.get(), GRPCError):
                for kind, pod in changes:
                    await asyncio.wait_for(
                        stream.send_message(protocol.WatchPodsEvent(type=kind, pod=pod)), SEND_TIMEOUT
                    )
        except TimeoutError:
            changes = GRPCError(Status.RESOURCE_EXHAUSTED, "this watcher stopped reading")
        finally:
            self._watchers.discard(queue)
        raise changes

    async def _admit(self, stream: Stream[Any, Any]) -> Any:
        client = _client_of(stream)
        now = time.monotonic()
        budget = self._budgets[client] = self._budgets.get(client) or Budget(CALLS_PER_SECOND, now)
        self._budgets.move_to_end(client)
        if len(self._budgets) > MAX_CLIENTS:
            self._budgets.popitem(last=False)
        if not budget.spend(now, CALLS_PER_SECOND, CALLS_PER_SECOND):
            raise GRPCError(Status.RESOURCE_EXHAUSTED, f"more than {CALLS_PER_SECOND} calls a second")
        return await stream.recv_message()

    def _why_unknown(self, uid: str | None = None) -> GRPCError | None:
        """The error to return if this pod's readiness is unknown, or with no `uid` if any pod's is."""
        readiness = self._readiness
        if not readiness.is_synced:
            return GRPCError(Status.FAILED_PRECONDITION, "the agent is not yet synced")
        for entry in [readiness.entries[uid]] if uid else readiness.entries.values():
            if entry.answer.state == "unknown":
                return GRPCError(Status.FAILED_PRECONDITION, f"{entry.answer.pod}: {entry.answer.reason}")
        return None

    def note_changes(self, uids: set[str]) -> None:
        # Deletions come first, because a new pod may have taken a deleted one's name or address.
        in_order = sorted(uids, key=lambda uid: uid in self._readiness.entries)
        changes = [change for uid in in_order if (change := self._change_of(uid))]
        unknown = self._why_unknown() if self._watchers else None
        for queue in list(self._watchers):
            if unknown:
                metrics.DROPPED.labels("slow_watcher").inc(0)  # The series is exported, but this watcher was not slow.
                self._end_watch(queue, unknown)
            elif queue.qsize() >= MAX_BEHIND:
                metrics.DROPPED.labels("slow_watcher").inc()
                self._end_watch(queue, GRPCError(Status.RESOURCE_EXHAUSTED, "this watcher fell behind"))
            elif changes:
                queue.put_nowait(changes)

    def _end_watch(self, queue: asyncio.Queue[list[WatchEvent] | GRPCError], error: GRPCError) -> None:
        self._watchers.discard(queue)
        while not queue.empty():
            queue.get_nowait()
        queue.put_nowait(error)

    def _change_of(self, uid: str) -> WatchEvent | None:
        entry = self._readiness.entries.get(uid)
        old = self._pods.get(uid)
        if entry is None:
            return WatchEvent(protocol.DELETED, self._pods.pop(uid)) if old else None
        if entry.answer.state == "unknown":
            return None
        new = self._pods[uid] = protocol.encode_pod(served_pod(self._readiness.machine.state.pods[uid], entry.answer))
        if new == old:
            return None
        return WatchEvent(protocol.MODIFIED if old else protocol.ADDED, new)


def _client_of(stream: Stream[Any, Any]) -> object:
    """The process, or the connection for a process in a PID namespace that the agent cannot see into."""
    connection = socket_of(stream)
    if not hasattr(socket, "SO_PEERCRED"):
        return connection.fileno()
    pid, uid, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return (uid, pid or -connection.fileno())


async def serve(readiness: LocalReadiness, path: Path, group: int | None) -> None:
    service = PodsService(readiness)
    with readiness.listening(service.note_changes):
        server = Server([service])
        await server.start(sock=_bind(path, group))
        try:
            await asyncio.Event().wait()
        finally:
            server.close()


def _bind(path: Path, group: int | None) -> socket.socket:
    """The permissions are set before it listens, so there is no moment at which another user could connect."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path.is_socket():
            path.unlink()
        listener.bind(str(path))
        path.chmod(0o660)
        if group is not None:
            os.chown(path, -1, group)
    except OSError as error:
        listener.close()
        reason = error.strerror or error
        raise ProbewatchError(f"cannot serve on {path}: {reason}. Check {named('pods_socket')}.") from error
    return listener
