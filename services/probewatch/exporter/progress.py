"""How far `changes` has been exported. It moves only past records that need no further try."""

import asyncio
from collections.abc import Iterable

from msgspec import Struct, msgpack

from probewatch.adapters.kafka.changes import find_place
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.settings import Settings


class _Place(Struct):
    offsets: dict[int, int] = {}
    latest_times: dict[int, float] = {}  # These show whether the topic has been created anew.


class Progress:
    def __init__(self, settings: Settings, producer: Producer) -> None:
        self._snapshots = Snapshots(settings, producer, "service-state", f"exporter:{settings.cluster}")
        self._interval = settings.snapshot_interval
        self._saving = asyncio.Lock()
        self._place = _Place()
        self._position = 0
        self._saved = msgpack.encode(self._place)

    @property
    def offsets(self) -> dict[int, int]:
        return self._place.offsets

    async def load(self) -> None:
        if saved := await self._snapshots.load():
            self._place = msgpack.decode(saved.content, type=_Place)
            self._position, self._saved = saved

    async def check_against(self, reader: Reader) -> None:
        self._place.offsets = await find_place(reader, self._place.offsets, self._place.latest_times)

    def move_past(self, records: Iterable[Stored]) -> None:
        latest_times = self._place.latest_times
        for record in records:
            self._place.offsets[record.partition] = record.offset + 1
            latest_times[record.partition] = max(record.time, latest_times.get(record.partition, 0))

    async def save(self) -> None:
        async with self._saving:
            content = msgpack.encode(self._place)
            if content != self._saved:
                self._position += 1
                await self._snapshots.save(self._position, content)
                self._saved = content

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(self._interval)
            await self.save()
