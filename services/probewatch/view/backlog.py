"""The snapshots that wait for Redis. Only a node's latest matters, so a storm delays an answer by one round at most."""

import asyncio

from msgspec import DecodeError, Struct, json

from probewatch.adapters.kafka.reader import Stored

MAX_BYTES = 192 * 1024 * 1024


class _Heading(Struct):
    cluster: str
    node: str
    version: int


_HEADING = json.Decoder(_Heading)


class Backlog:
    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str], tuple[int, Stored]] = {}
        self._bytes = 0
        self._changed = asyncio.Condition()

    async def put(self, record: Stored) -> None:
        """A node keeps its place in the line when its snapshot is replaced. Waits while the backlog is full."""
        try:
            heading = _HEADING.decode(record.value or b"")
            place, version = (heading.cluster, heading.node), heading.version
        except (DecodeError, UnicodeError, RecursionError):
            place, version = (str(record.partition), f"\0{record.offset}"), 0  # on its way to dead letters
        async with self._changed:
            await self._changed.wait_for(lambda: self._bytes < MAX_BYTES)
            earlier = self._waiting.get(place)
            if earlier is None or earlier[0] < version:
                self._waiting[place] = (version, record)
                self._bytes += _size(record) - (_size(earlier[1]) if earlier else 0)
                self._changed.notify_all()

    async def take(self) -> Stored:
        async with self._changed:
            await self._changed.wait_for(lambda: self._waiting)
            _, record = self._waiting.pop(next(iter(self._waiting)))
            self._bytes -= _size(record)
            self._changed.notify_all()
            return record


def _size(record: Stored) -> int:
    return len(record.value or b"") + len(record.key or b"") + 500
