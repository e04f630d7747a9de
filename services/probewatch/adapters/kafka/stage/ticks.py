"""Tells from the ticks in a stage's input whether the stage is running."""

import time

from probewatch.adapters.kafka.reader import Reader
from probewatch.contracts.batches import Tick
from probewatch.settings import Settings

MISSED_TICKS = 5


async def partitions_without_worker(settings: Settings, topic: str) -> int:
    """A worker sends ticks to each partition that it holds, so a partition with none has no worker."""
    ticking = set()
    tick = Tick().encode()
    async with Reader(settings, topic) as reader:
        starts = await reader.offsets_at(time.time() - MISSED_TICKS * settings.tick_seconds)
        async for records in reader.read(starts, await reader.ends()):
            ticking |= {each.partition for each in records if each.value == tick}
    return len(reader.partitions) - len(ticking)
