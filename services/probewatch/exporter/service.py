"""The exporter: sends one cluster's changes to an OTLP receiver, at least once.

It has no queue. It reads on only when the receiver has answered, so during an outage the changes wait in Kafka.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs

from probewatch.adapters.kafka.dead_letters import dead_letter, reason_for
from probewatch.adapters.kafka.follower import Follower
from probewatch.adapters.kafka.outputs import RecentIds
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Stored
from probewatch.contracts.records import Change, decode_record
from probewatch.errors import ProbewatchError
from probewatch.exporter.log_records import logs_of
from probewatch.exporter.progress import Progress
from probewatch.exporter.receiver import Receiver, RecordsRefusedError
from probewatch.runtime import metrics
from probewatch.runtime.service import together
from probewatch.settings import Settings

MAX_BATCH_RECORDS = 500
MAX_BATCH_BYTES = 1_000_000  # This counts the changes' JSON.
REMEMBERED_IDS = 100_000


class _Entry(NamedTuple):
    record: Stored
    logs: ResourceLogs


class Exporter:
    def __init__(self, settings: Settings, producer: Producer, receiver: Receiver) -> None:
        self._settings = settings
        self._producer = producer
        self._receiver = receiver
        self._progress = Progress(settings, producer)
        self._recent = RecentIds(REMEMBERED_IDS)

    async def run(self) -> None:
        await self._producer.dependency.retry(self._progress.load)
        dependency = self._producer.dependency
        follower = Follower(
            self._settings, "changes", self._receive, records_at_once=MAX_BATCH_RECORDS, dependency=dependency
        )
        follower.place = self._progress.place
        try:
            await together(follower.run(), self._progress.keep_saving())
        finally:
            with suppress(TimeoutError, ProbewatchError):
                await asyncio.wait_for(self._progress.save(), 5)

    async def _receive(self, records: list[Stored]) -> None:
        for batch in _batches(records):
            await self._export(batch)

    async def _export(self, batch: list[Stored]) -> None:
        entries = []
        for record in batch:
            try:
                change = decode_record(record.value or b"")
                is_ours = change.cluster == self._settings.cluster
                if isinstance(change, Change) and is_ours and self._recent.is_new(change.id):
                    entries.append(_Entry(record, logs_of(change, record.time)))
            except ValueError as error:
                await self._set_aside(record, "unreadable_record", error)
        if entries:
            await self._send(entries)

    async def _send(self, entries: list[_Entry]) -> None:
        """A refused batch is halved until the changes at fault are alone, so that they take no others with them."""
        try:
            await self._receiver.send([entry.logs for entry in entries])
        except RecordsRefusedError as error:
            if len(entries) == 1:
                await self._set_aside(entries[0].record, "refused_change", error)
            else:
                middle = len(entries) // 2
                await self._send(entries[:middle])
                await self._send(entries[middle:])

    async def _set_aside(self, record: Stored, what: str, error: Exception) -> None:
        metrics.DROPPED.labels(what).inc()
        await self._producer.deliver([dead_letter(self._settings.topic("changes"), record, reason_for(error))])


def _batches(records: list[Stored]) -> Iterator[list[Stored]]:
    batch: list[Stored] = []
    size = 0
    for record in records:
        length = len(record.value or b"")
        if batch and size + length > MAX_BATCH_BYTES:
            yield batch
            batch = []
            size = 0
        batch.append(record)
        size += length
    if batch:
        yield batch


async def run(settings: Settings) -> None:
    async with aiohttp.ClientSession() as session:
        receiver = Receiver(settings, session)
        async with Producer(settings) as producer:
            await Exporter(settings, producer, receiver).run()
