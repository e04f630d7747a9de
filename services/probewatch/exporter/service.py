"""The exporter: sends one cluster's changes to an OTLP receiver, at least once.

It has no queue. It reads on only when the receiver has answered, so during an outage the changes wait in Kafka.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from typing import NamedTuple

import aiohttp
from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs

from probewatch.adapters.kafka.changes import report_expired
from probewatch.adapters.kafka.dead_letters import dead_letter, reason_for
from probewatch.adapters.kafka.outputs import RecentIds
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Reader, Stored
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
LONG_WAIT = 30.0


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
        try:
            await together(self._keep_following(), self._progress.keep_saving())
        finally:
            with suppress(TimeoutError, ProbewatchError):
                await asyncio.wait_for(self._progress.save(), 5)

    async def _keep_following(self) -> None:
        while True:
            await self._producer.dependency.retry(self._follow)

    async def _follow(self) -> None:
        """Returns when the topic may have been created anew, so that its place is found again."""
        async with Reader(self._settings, "changes") as reader:
            self._producer.dependency.works()
            await self._progress.check_against(reader)
            async with aclosing(reader.read(self._progress.offsets)) as fetches:
                async for records in fetches:
                    if any(record.offset < self._progress.offsets[record.partition] for record in records):
                        return
                    self._report_skipped(reader, records)
                    began_at = time.monotonic()
                    for batch in _batches(records):
                        await self._export(batch)
                        self._progress.move_past(batch)
                    if time.monotonic() - began_at > LONG_WAIT:
                        return

    def _report_skipped(self, reader: Reader, records: list[Stored]) -> None:
        """aiokafka silently goes on with the oldest record that is left."""
        first_offsets = {record.partition: record.offset for record in reversed(records)}
        for partition, offset in first_offsets.items():
            if skipped := offset - self._progress.offsets[partition]:
                report_expired(reader, partition, skipped)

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
        if batch and (len(batch) == MAX_BATCH_RECORDS or size + length > MAX_BATCH_BYTES):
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
