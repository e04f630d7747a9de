"""Sends records and waits for their acknowledgements."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import murmur2

from probewatch.adapters.kafka import connection
from probewatch.errors import UnavailableError
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.settings import Settings

BATCH_BYTES = 512 * 1024
MAX_REQUEST_BYTES = 8 * 1024 * 1024  # Hosted brokers, such as Confluent Cloud's, take no more.


class Message(NamedTuple):
    topic: str  # The prefix is added when it is sent.
    key: bytes | None
    value: bytes | None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


@lru_cache(maxsize=200_000)
def _hash(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


def partition_of(key: bytes, partitions: int) -> int:
    """The partition that Kafka's Java client would choose."""
    return _hash(key) % partitions


class Producer:
    """It is not idempotent: every reader drops repeats, and a resend after a restart would repeat anyway."""

    def __init__(self, settings: Settings) -> None:
        connection.client_options(settings)  # A mistake in the settings shows at once.
        self._settings = settings
        self.dependency = Dependency("kafka")
        self._client: Any = None
        self._partitions: dict[str, int] = {}
        self._sending = asyncio.Lock()

    async def __aenter__(self) -> "Producer":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def send(self, messages: Iterable[Message]) -> None:
        """One try. Order is kept within a partition. After an error any of them may have been stored."""
        async with self._sending, connection.explained(self._settings):
            try:
                await self._send(messages)
            except BaseException:
                await self.close()
                raise

    async def deliver(self, messages: list[Message]) -> None:
        """Tries until all are stored."""
        if messages:
            await self.dependency.retry(lambda: self.send(messages))

    async def close(self) -> None:
        client = self._client
        self._client = None
        if client:
            await connection.stop(client)

    async def _send(self, messages: Iterable[Message]) -> None:
        if self._client is None:
            self._client = self._new_client()
            self._partitions = {}
            await asyncio.wait_for(self._client.start(), connection.TIMEOUT)
        queues: dict[tuple[str, int], list[Message]] = defaultdict(list)
        for message in messages:
            if message.topic not in self._partitions:
                topic = self._settings.topic(message.topic)
                self._partitions[message.topic] = await connection.partition_count(self._settings, self._client, topic)
            partition = message.partition
            if partition is None:
                partition = partition_of(message.key or b"", self._partitions[message.topic])
            queues[message.topic, partition].append(message)
        sends = (self._send_in_order(*place, queue) for place, queue in queues.items())
        for result in await asyncio.gather(*sends, return_exceptions=True):
            if result is not None:
                raise result

    def _new_client(self) -> Any:
        compression = self._settings.kafka_compression
        return AIOKafkaProducer(
            acks="all",
            compression_type=None if compression == "none" else compression,
            max_batch_size=BATCH_BYTES,
            max_request_size=MAX_REQUEST_BYTES,
            **connection.client_options(self._settings),
        )

    async def _send_in_order(self, topic: str, partition: int, queue: list[Message]) -> None:
        """Whole batches cost a fraction of what a future for each record does."""
        client = self._client
        batch = client.create_batch()
        for _, key, value, _, headers in queue:
            # A full batch refuses the record, and an empty one takes a record of any size.
            while not batch.append(key=key, value=value, headers=headers, timestamp=None):
                await self._send_batch(client, topic, partition, batch)
                batch = client.create_batch()
        await self._send_batch(client, topic, partition, batch)
        metrics.PRODUCED.labels(topic).inc(len(queue))

    async def _send_batch(self, client: Any, topic: str, partition: int, batch: Any) -> None:
        async with asyncio.timeout(connection.TIMEOUT):
            try:
                stored = await client.send_batch(batch, self._settings.topic(topic), partition=partition)
            except AssertionError as error:  # That is how aiokafka says that the topic has lost this partition.
                raise UnavailableError(f"{self._settings.topic(topic)} has no partition {partition}") from error
            await stored
