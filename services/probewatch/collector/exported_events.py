"""Reads the Events that an exporter already writes to a Kafka topic."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable

from probewatch.adapters.kafka.dead_letters import dead_letter
from probewatch.adapters.kafka.follower import Follower, Place
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Stored
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.collector.otlp_logs import otlp_json_of
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.sources.api_server.events import parse_event
from probewatch.sources.api_server.watch_lines import EventsSeen
from probewatch.sources.files.envelopes import events_in
from probewatch.sources.values import MALFORMED, describe, parse_each

SAVE_EVERY = 2.0


async def follow_topic(
    settings: Settings, topic: str, producer: Producer, deliver: Callable[[EventsSeen], Awaitable[None]]
) -> None:
    """Begins with the topic's oldest record. The offsets are saved only after the reports are in Kafka."""
    snapshots = Snapshots(settings, producer, "service-state", f"collector:{settings.cluster}:{topic}")
    saved = await producer.dependency.retry(snapshots.load)

    async def receive(records: list[Stored]) -> None:
        seen = EventsSeen(time.time(), [])
        dead_letters = []
        for record in records:
            if reasons := _add_events(record, seen):
                # The record has not been redacted, and it stays in its own topic.
                reason = f"{reasons[0]}; it may hold a secret, so read it at this offset"
                dead_letters.append(dead_letter(topic, record._replace(key=None, value=b""), reason))
        await producer.deliver(dead_letters)
        await deliver(seen)

    follower = Follower(settings, topic, receive, prefixed=False, dependency=producer.dependency)
    if saved:
        follower.place = Place({int(partition): offset for partition, offset in json.loads(saved.content).items()})

    async def keep_saving() -> None:
        position, content = saved or (0, b"{}")
        while True:
            await asyncio.sleep(SAVE_EVERY)
            if (offsets := json.dumps(follower.place.offsets).encode()) != content:
                position += 1
                content = offsets
                await snapshots.save(position, content)

    await together(follower.run(), keep_saving())


def _add_events(record: Stored, seen: EventsSeen) -> list[str]:
    """Returns why some could not be read."""
    reasons: list[str] = []
    try:
        for event in events_in(_decode(record.value or b"[]")):
            seen.events.extend(filter(None, parse_each([event], parse_event, reasons.append)))
    except MALFORMED as error:
        reasons.append(describe(error))
    return reasons


def _decode(value: bytes) -> object:
    try:
        return json.loads(value)
    except ValueError:
        logs = otlp_json_of(value)
        if logs is None:
            raise
        return logs
