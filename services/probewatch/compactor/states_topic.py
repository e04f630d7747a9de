"""Keeps the topic `states` equal to the ledgers, as a Kubernetes controller keeps the world equal to a spec.

Partition N holds the states of the nodes in partition N of `transitions`. The compactor knows where that partition
should end. When it first gets the partition, or finds that it ends elsewhere or has lost its start, it reads what the
topic holds and writes the difference. That one step mends a crash, a lost topic and a frozen worker's late writes.
"""

import logging
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from typing import cast

from msgspec import DecodeError, json
from pydantic import ValidationError

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader
from probewatch.adapters.kafka.stage.definition import StageFold
from probewatch.compactor.ledgers import MAX_OUTPUT_BYTES
from probewatch.contracts.batches import Batch
from probewatch.contracts.states import (
    PROGRESS_PREFIX,
    ClusterProgress,
    Progress,
    Update,
    cluster_of,
    decode_progress,
    hash_of,
)
from probewatch.core.ledger.fold import Fold
from probewatch.core.ledger.states_for_0_2 import REPORTS_NEEDED
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
CHECK_EVERY = 4.0
RETRY_AFTER = 3.0


class _Contents:
    """What one partition of the topic holds."""

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.hashes: dict[bytes, int] = {}
        self.digests = defaultdict[str, int](int)
        self.progress: Progress | None = None
        self.is_compared = False  # Every state of the ledgers has been compared with it.

    def take(self, key: bytes, value: bytes | None) -> bool:
        """Returns whether that changes it."""
        before = self.hashes.pop(key, None)
        after = None if value is None else hash_of(key, value)
        if after is not None:
            self.hashes[key] = after
        if after != before:
            self.digests[cluster_of(key)] ^= (before or 0) ^ (after or 0)
        return after != before


class StatesTopic:
    def __init__(self, settings: Settings, partitions: int) -> None:
        self._settings = settings
        self._partitions = partitions
        self._contents: dict[int, _Contents] = {}
        self._connection = AsyncExitStack()
        self._reader: Reader | None = None
        self._producer = Producer(settings)
        self._dependency = Dependency("kafka_states")
        self._checked_at = 0.0
        self._paused_until = 0.0

    async def aclose(self) -> None:
        self._reader = None
        await self._connection.aclose()
        await self._producer.close()

    async def open(self, number: int, fold: StageFold, next_offset: int, latest_time: float | None) -> None:
        self.close(number)
        ledgers = cast(Fold, fold.state)
        if ledgers.lacks_states:
            heard_at = latest_time or max(each.heard_at for each in ledgers.ledgers.values())
            await self._recall(number, ledgers, next_offset, heard_at - REPORTS_NEEDED)
            ledgers.complete_states(self._settings.policy)

    def close(self, number: int) -> None:
        self._contents.pop(number, None)

    async def _recall(self, number: int, fold: Fold, next_offset: int, since: float) -> None:
        log.info("partition %d was saved by an earlier release, so its pods' states are worked out", number)
        async with Reader(self._settings, "transitions") as reader:
            ends = {number: min(next_offset, (await reader.ends([number]))[number])}
            async for records in reader.read(await reader.offsets_at(since, [number]), ends):
                for record in records:
                    if record.value and b'"transitions"' in record.value:  # Most batches have only counts.
                        with suppress(ValidationError):  # It went to dead letters at the time.
                            fold.recall(Batch.model_validate_json(record.value), record.time, self._settings.policy)

    async def write(self, folds: dict[int, tuple[StageFold, float]]) -> None:
        """It tries once. What fails is not sent again as it was, but found by the next comparison."""
        try:
            if time.monotonic() >= self._paused_until:
                await self._check(list(folds))
                messages = [each for number, fold in folds.items() for each in self._messages(number, *fold)]
                if messages:
                    await self._producer.send(messages)
                self._dependency.works()
        except ProbewatchError as error:
            self._dependency.fails(error)
            self._paused_until = time.monotonic() + RETRY_AFTER
            self._contents = {}
            await self.aclose()
        for fold, _ in folds.values():
            cast(Fold, fold.state).forget_touched()  # Any that are left belong to a partition that is to be compared.

    async def _check(self, numbers: list[int]) -> None:
        """Makes sure that it knows what these partitions hold."""
        if self._reader is None:
            self._reader = await self._connection.enter_async_context(Reader(self._settings, "states"))
        if len(self._reader.partitions) < self._partitions:
            raise ProbewatchError(
                f"{self._reader.topic} needs {self._partitions} partitions, as many as transitions has. The broker may "
                "have created it by itself. Add partitions to it, and then check it with `probewatch topics apply`."
            )
        if self._contents and time.monotonic() - self._checked_at >= CHECK_EVERY:
            await self._forget_what_differs(self._reader)
        for number in numbers:
            if number not in self._contents:
                self._contents[number] = await _read_contents(self._reader, number)

    async def _forget_what_differs(self, reader: Reader) -> None:
        self._checked_at = time.monotonic()
        starts = await reader.starts(self._contents)
        ends = await reader.ends(self._contents)
        for number, contents in list(self._contents.items()):
            if (starts[number], ends[number]) != (contents.start, contents.end):
                log.warning("partition %d of %s is not as it was left, so it is compared", number, reader.topic)
                del self._contents[number]

    def _messages(self, number: int, fold: StageFold, folded_until: float) -> list[Message]:
        contents = self._contents[number]
        ledgers = cast(Fold, fold.state)
        last = contents.progress
        # After a crash the fold goes over old input again, and the topic must not go back in time with it.
        if not contents.is_compared and last and folded_until < min(last.folded_until, time.time()):
            return []
        values = self._news(contents, ledgers, folded_until)
        progress = self._progress(contents, ledgers, folded_until)
        is_due = last is None or abs(folded_until - last.folded_until) >= self._settings.tick_seconds / 2
        if values or is_due or (last and last.clusters != progress.clusters):
            contents.progress = progress
            values[PROGRESS_PREFIX + str(number).encode()] = json.encode(progress)
        contents.end += len(values)
        return [Message("states", key, value, number) for key, value in values.items()]

    def _news(self, contents: _Contents, fold: Fold, at: float) -> dict[bytes, bytes | None]:
        values: dict[bytes, bytes | None] = {}
        if not contents.is_compared:
            contents.is_compared = True
            fold.touch_all()
            values = dict.fromkeys(contents.hashes)
        values.update(map(_encode, fold.take_updates(at)))
        return {key: value for key, value in values.items() if contents.take(key, value)}

    def _progress(self, contents: _Contents, fold: Fold, folded_until: float) -> Progress:
        clusters = {}
        for name, digest in list(contents.digests.items()):
            if digest:
                clusters[name] = ClusterProgress(f"{digest:x}", round(fold.seen_until.get(name, fold.ticked_at), 3))
            else:
                del contents.digests[name]
        return Progress(self._partitions, folded_until, clusters)


def _encode(update: Update) -> tuple[bytes, bytes | None]:
    key = update.key.encode()
    value = None if update.record is None else json.encode(update.record)
    if len(key) + len(value or b"") > MAX_OUTPUT_BYTES:  # Kafka would refuse it, and all that comes after it.
        metrics.DROPPED.labels("oversized_state").inc()
        return key[:MAX_OUTPUT_BYTES], None
    return key, value


async def _read_contents(reader: Reader, number: int) -> _Contents:
    starts = await reader.starts([number])
    ends = await reader.ends([number])
    contents = _Contents(starts[number], ends[number])
    async for records in reader.read(starts, ends):
        for record in records:
            key = record.key or b""
            if b"/" in key:
                contents.take(key, record.value)
            elif key.startswith(PROGRESS_PREFIX):
                with suppress(DecodeError):
                    progress = decode_progress(record.value or b"")
                    if contents.progress is None or progress.folded_until >= contents.progress.folded_until:
                        contents.progress = progress
    return contents
