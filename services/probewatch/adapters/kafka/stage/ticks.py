"""Tells from the ticks in a stage's input whether the stage is running."""

import time
from typing import NamedTuple

from probewatch.adapters.kafka.reader import Reader
from probewatch.contracts.batches import Tick
from probewatch.settings import Settings

MISSED_TICKS = 6


class RecentInput(NamedTuple):
    partitions_without_worker: int
    keys: set[bytes]


async def recent_input(settings: Settings, topic: str, seconds: float = 0) -> RecentInput:
    """A worker sends ticks to each partition that it holds, so a partition with none has no worker."""
    ticking = set()
    keys = set()
    tick = Tick().encode()
    ticks_since = time.time() - MISSED_TICKS * settings.tick_interval
    async with Reader(settings, topic) as reader:
        starts = await reader.offsets_at(min(ticks_since, time.time() - seconds))
        async for records in reader.read(starts, await reader.ends()):
            ticking |= {each.partition for each in records if each.value == tick and each.time >= ticks_since}
            keys |= {each.key for each in records if each.key}
    return RecentInput(len(reader.partitions) - len(ticking), keys)
