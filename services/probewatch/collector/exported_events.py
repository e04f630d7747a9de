"""Reads the Events that an exporter already writes to a Kafka topic."""

import json
import time
from collections.abc import Awaitable, Callable

from probewatch.adapters.kafka.dead_letters import dead_letter
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Reader
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.collector.otlp_logs import otlp_json_of
from probewatch.settings import Settings
from probewatch.sources.api_server.events import parse_event
from probewatch.sources.api_server.watch_lines import EventsSeen
from probewatch.sources.files.envelopes import events_in
from probewatch.sources.values import MALFORMED, describe, parse_each

SAVE_EVERY = 10.0


async def follow_topic(
    settings: Settings, topic: str, producer: Producer, deliver: Callable[[EventsSeen], Awaitable[None]]
) -> None:
    """Begins with the topic's oldest record. The offsets are saved only after the reports are in Kafka."""
    snapshots = Snapshots(settings, producer, "service-state", f"collector:{settings.cluster}:{topic}")
    saved = await producer.dependency.retry(snapshots.load)
    offsets = {int(partition): offset for partition, offset in json.loads(saved.content).items()} if saved else {}

    position = saved.position if saved else 0

    async def follow() -> None:
        nonlocal position
        saved_at = 0.0
        unsaved = False
        async with Reader(settings, topic, prefixed=False) as reader:
            # If the topic has been created anew, aiokafka goes back to its start. Snapshots must still rise.
            async for records in reader.read(await reader.starts() | offsets):
                seen = EventsSeen(time.time(), [])
                dead_letters = []
                for record in records:
                    reasons: list[str] = []
                    try:
                        for event in events_in(_decode(record.value or b"[]")):
                            seen.events.extend(filter(None, parse_each([event], parse_event, reasons.append)))
                    except MALFORMED as error:
                        reasons.append(describe(error))
                    if reasons:
                        # The record has not been redacted, and it stays in its own topic.
                        reason = f"{reasons[0]}; it may hold a secret, so read it at this offset"
                        dead_letters.append(dead_letter(topic, record._replace(key=None, value=b""), reason))
                await producer.deliver(dead_letters)
                await deliver(seen)
                offsets.update({record.partition: record.offset + 1 for record in records})
                unsaved |= bool(records)
                if unsaved and time.monotonic() - saved_at > SAVE_EVERY:
                    saved_at = time.monotonic()
                    unsaved = False
                    position += 1
                    await snapshots.save(position, json.dumps(offsets).encode())

    await producer.dependency.retry(follow)


def _decode(value: bytes) -> object:
    try:
        return json.loads(value)
    except ValueError:
        logs = otlp_json_of(value)
        if logs is None:
            raise
        return logs
