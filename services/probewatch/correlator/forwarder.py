"""Copies the changes of this worker's clusters from `changes`, which is keyed by pod, to `cluster-changes`.

It saves nothing. It goes on from where its worker's folds have got to, and they drop what they have had before.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from probewatch.adapters.kafka.outputs import decode_or_skip
from probewatch.adapters.kafka.producer import Message, Producer, partition_of
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.contracts.bundles import Bundle, ForwardedChange, ReadPosition
from probewatch.contracts.records import Change
from probewatch.core.incidents.correlation import REVIEW_EVERY
from probewatch.core.incidents.fold import FoldState, Position
from probewatch.runtime import metrics
from probewatch.settings import Settings

BUNDLE_BYTES = 200_000  # The stream queues a few thousand records, whatever their size.
MOST_UNFOLDED = 50_000  # The forwarder waits when it is this many changes ahead of a fold.
LONGEST_WAIT_FOR_A_FOLD = 30.0


class Forwarder:
    def __init__(
        self, settings: Settings, producer: Producer, partitions: int, held: Callable[[], dict[int, FoldState]]
    ) -> None:
        self._settings = settings
        self._producer = producer
        self._partitions = partitions
        self._held = held
        self._epochs: dict[int, int] = {}  # The key is the partition of `cluster-changes`.
        self._positions: dict[int, Position] = {}  # The key is the partition of `changes`.

    async def run(self) -> None:
        await self._producer.dependency.retry(self._follow)

    def _is_current(self) -> bool:
        return self._epochs == {number: fold.epoch for number, fold in self._held().items()}

    async def _follow(self) -> None:
        self._epochs = {}
        async with Reader(self._settings, "changes") as reader:
            while True:
                if not self._is_current():
                    await self._find_place(reader)
                if self._epochs:
                    await self._forward_to_the_end(reader)
                await asyncio.sleep(REVIEW_EVERY if self._epochs else 0.5)

    async def _find_place(self, reader: Reader) -> None:
        folds = self._held()
        self._epochs = {number: fold.epoch for number, fold in folds.items()}
        for partition, start in (await reader.starts()).items():
            known = (fold.positions.get(partition, Position(0, 0)) for fold in folds.values())
            earliest = min(known, key=lambda each: (each.latest_time, each.offset), default=Position(0, 0))
            offset = await reader.resume_at(partition, earliest.offset, earliest.latest_time)
            if 0 < offset < start:
                metrics.DROPPED.labels("expired_input").inc(start - offset)
            self._positions[partition] = Position(max(start, offset), earliest.latest_time)

    async def _forward_to_the_end(self, reader: Reader) -> None:
        asked_at = time.time()
        positions = self._positions
        ends = await reader.ends()
        if any(ends[partition] < position.offset for partition, position in positions.items()):
            self._epochs = {}  # The topic has been created anew or cut.
            return
        unfolded = 0
        async for records in reader.read_in_order({number: each.offset for number, each in positions.items()}, ends):
            await self._producer.deliver(self._bundles_of(records))
            for record in records:
                position = positions[record.partition]
                position.offset = record.offset + 1
                position.latest_time = max(position.latest_time, record.time)
            unfolded += len(records)
            if unfolded >= MOST_UNFOLDED:
                unfolded = 0
                await self._send_positions(None)
                await self._wait_for_the_folds()
            if not self._is_current():
                return
        for partition, end in ends.items():
            positions[partition].offset = end
        await self._send_positions(asked_at)

    def _bundles_of(self, records: list[Stored]) -> list[Message]:
        bundles: dict[int, list[Bundle]] = defaultdict(list)
        sizes: dict[int, int] = {}
        for record in records:
            change = decode_or_skip(record)
            if not isinstance(change, Change) or change.replayed:
                continue
            number = partition_of(change.cluster.encode(), self._partitions)
            if number not in self._epochs:
                continue
            if sizes.get(number, BUNDLE_BYTES) >= BUNDLE_BYTES:
                bundles[number].append(Bundle(epoch=self._epochs[number]))
                sizes[number] = 0
            sizes[number] += len(record.value or b"")
            bundles[number][-1].changes.append(
                ForwardedChange(partition=record.partition, offset=record.offset, stored_at=record.time, change=change)
            )
        return [_message(number, bundle) for number, theirs in bundles.items() for bundle in theirs]

    async def _send_positions(self, known_until: float | None) -> None:
        positions = {
            partition: ReadPosition(offset=each.offset, latest_time=each.latest_time)
            for partition, each in self._positions.items()
        }
        await self._producer.deliver(
            [
                _message(number, Bundle(epoch=epoch, positions=positions, known_until=known_until))
                for number, epoch in self._epochs.items()
            ]
        )

    async def _wait_for_the_folds(self) -> None:
        """Otherwise a backlog would be copied faster than it is folded, and would wait in this process's memory."""
        give_up_at = time.monotonic() + LONGEST_WAIT_FOR_A_FOLD
        while self._is_current() and time.monotonic() < give_up_at and self._is_ahead():  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    def _is_ahead(self) -> bool:
        return any(
            fold.positions.get(partition, Position(0, 0)).offset < position.offset
            for fold in self._held().values()
            for partition, position in self._positions.items()
        )


def _message(partition: int, bundle: Bundle) -> Message:
    return Message("cluster-changes", None, bundle.encode(), partition)
