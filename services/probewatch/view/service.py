"""Copies the agents' snapshots from `readiness` to the cluster-wide Redis. It has no state of its own."""

import time

from pydantic import ValidationError

from probewatch.adapters.kafka.dead_letters import dead_letter, reason_for
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.redis_view import ViewWriter
from probewatch.adapters.service import Dependency
from probewatch.adapters.settings import Settings
from probewatch.contracts.readiness import Snapshot


async def run(settings: Settings) -> None:
    writer, redis = ViewWriter(settings, settings.cluster_lease), Dependency("redis")

    async def copy(record: Stored) -> None:
        try:
            snapshot = Snapshot.model_validate_json(record.value or b"")
            ahead_by = max(0, snapshot.sent - record.time)
            if snapshot.sent - ahead_by + settings.cluster_lease > time.time():
                await redis.retry(lambda: writer.write(snapshot, ahead_by=ahead_by))
        except (ValidationError, ValueError, OverflowError) as error:
            await producer.deliver([dead_letter(settings.topic("readiness"), record, reason_for(error))])

    async def follow() -> None:
        async with Reader(settings, "readiness") as reader:
            producer.dependency.works()
            async for records in reader.read(await reader.offsets_at(time.time() - settings.cluster_lease)):
                for record in records:
                    await copy(record)

    try:
        async with Producer(settings) as producer:
            await producer.dependency.retry(follow)
    finally:
        await writer.close()
