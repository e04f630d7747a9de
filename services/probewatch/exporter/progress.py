"""How far `changes` has been exported. It moves only past records that need no further try."""

import asyncio

from msgspec import msgpack

from probewatch.adapters.kafka.follower import Place
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.settings import Settings


class Progress:
    def __init__(self, settings: Settings, producer: Producer) -> None:
        self._snapshots = Snapshots(settings, producer, "service-state", f"exporter:{settings.cluster}")
        self._interval = settings.snapshot_interval
        self._saving = asyncio.Lock()
        self.place = Place()
        self._position = 0
        self._saved = msgpack.encode(self.place)

    async def load(self) -> None:
        if saved := await self._snapshots.load():
            self.place = msgpack.decode(saved.content, type=Place)
            self._position, self._saved = saved

    async def save(self) -> None:
        async with self._saving:
            content = msgpack.encode(self.place)
            if content != self._saved:
                self._position += 1
                await self._snapshots.save(self._position, content)
                self._saved = content

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(self._interval)
            await self.save()
