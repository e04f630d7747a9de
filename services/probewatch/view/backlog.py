"""The snapshots that wait for Redis. Only a node's latest matters, so a storm delays an answer by one round at most.

Checking a snapshot costs as much as writing it. So a node's earlier ones are kept while there is room, in case its
latest turns out to be unusable.
"""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from msgspec import DecodeError, Struct, json

from probewatch.adapters.kafka.reader import Stored

MAX_BYTES = 192 * 1024 * 1024
_RECORD_OVERHEAD = 500


class _Heading(Struct):
    cluster: str
    node: str
    version: int


_HEADING = json.Decoder(_Heading)
Place = tuple[str, str]  # It is the cluster and the node.


class Waiting(NamedTuple):
    place: Place
    since: float  # This is when Kafka stored the first of them.
    by_version: dict[int, Stored]

    @property
    def size(self) -> int:
        return sum(map(_size, self.by_version.values()))


class Backlog:
    def __init__(self) -> None:
        self._waiting = OrderedDict[Place, Waiting]()
        self._with_earlier: set[Place] = set()
        self._bytes = 0
        self._changed = asyncio.Condition()

    @property
    def waiting_since(self) -> float | None:
        return next(iter(self._waiting.values())).since if self._waiting else None

    async def put(self, record: Stored) -> None:
        """A node keeps its place in the line when it gets a later snapshot. Waits while the backlog is full."""
        try:
            heading = _HEADING.decode(record.value or b"")
            place = (heading.cluster, heading.node)
            version = heading.version
        except (DecodeError, UnicodeError, RecursionError):
            # An unreadable record gets a place of its own, so that it reaches dead letters.
            place = (str(record.partition), f"\0{record.offset}")
            version = 0
        async with self._changed:
            if self._bytes >= MAX_BYTES:
                self._drop_earlier_snapshots()
            await self._changed.wait_for(lambda: self._bytes < MAX_BYTES)
            waiting = self._waiting.setdefault(place, Waiting(place, record.time, {}))
            if version not in waiting.by_version:
                waiting.by_version[version] = record
                self._bytes += _size(record)
            if len(waiting.by_version) > 1:
                self._with_earlier.add(place)
            self._changed.notify_all()

    async def take(self, most: int) -> list[Waiting]:
        async with self._changed:
            await self._changed.wait_for(lambda: self._waiting)
            taken = [self._waiting.popitem(last=False)[1] for _ in range(min(most, len(self._waiting)))]
            for waiting in taken:
                self._bytes -= waiting.size
                self._with_earlier.discard(waiting.place)
            self._changed.notify_all()
            return taken

    def _drop_earlier_snapshots(self) -> None:
        while self._with_earlier:
            by_version = self._waiting[self._with_earlier.pop()].by_version
            for version in sorted(by_version)[:-1]:
                self._bytes -= _size(by_version.pop(version))


def _size(record: Stored) -> int:
    return len(record.value or b"") + len(record.key or b"") + _RECORD_OVERHEAD
