"""Folds one partition of a stage's input, and applies each record to its state exactly once.

The checkpoint holds the state and the next offset together. A record before that offset is skipped, and records
that the stream left out are fetched. After a crash some outputs are sent again, with the same ids.
"""

import logging
import time
from collections.abc import Sequence

from msgspec import Raw, Struct, msgpack, structs

from probewatch.adapters.kafka.dead_letters import dead_letter, reason_for
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.adapters.kafka.stage.definition import Stage
from probewatch.runtime import metrics
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
LONGEST_PAUSE_IN_TICKS = 1.5


class Checkpoint(Struct):
    """The fold of every record before `offset`. It is saved only once their outputs are acknowledged."""

    fold: Raw = Raw()  # Only a saved checkpoint has it.
    offset: int = 0
    base: int = 0  # Offsets begin at 0 again if the topic is recreated, and adding this keeps snapshots in order.
    latest_time: float | None = None  # This is the latest timestamp among those records.


def snapshots_of(settings: Settings, producer: Producer, state_topic: str, partition: int) -> Snapshots:
    return Snapshots(settings, producer, state_topic, "fold", partition)


class Partition:
    def __init__(self, settings: Settings, producer: Producer, stage: Stage, number: int) -> None:
        self._settings = settings
        self._producer = producer
        self._stage = stage
        self._number = number
        self._snapshots = snapshots_of(settings, producer, stage.state_topic, number)
        self.checkpoint = Checkpoint()
        self.contents = stage.open_fold(None)
        self._saved_offset = 0
        self._saved_at = time.monotonic()
        self._place_checked_at = 0.0
        self.folded_until: float | None = None  # Unlike the checkpoint's time, it follows a clock that is set back.

    async def load(self) -> None:
        if saved := await self._snapshots.load():
            self.checkpoint = msgpack.decode(saved.content, type=Checkpoint)
            self.contents = self._stage.open_fold(bytes(self.checkpoint.fold))
            self.checkpoint.fold = Raw()
        checkpoint = self.checkpoint
        self._saved_offset = checkpoint.offset
        if table := self._stage.table:
            await table.open(self._number, self.contents, checkpoint.offset, checkpoint.latest_time)
        await self.check_place()

    async def check_place(self) -> None:
        """Goes back, with a gap, if the topic has been created anew or cut."""
        checkpoint = self.checkpoint
        began_at = time.time()
        async with Reader(self._settings, self._stage.input_topic) as reader:
            offset = await reader.resume_at(self._number, checkpoint.offset, checkpoint.latest_time)
        self._place_checked_at = began_at
        if offset < checkpoint.offset:
            metrics.DROPPED.labels("replaced_input").inc()
            log.error(
                "partition %d has gone back to offset %d: the topic was created anew or cut", self._number, offset
            )
            await self._producer.deliver(self.contents.lose_input(time.time(), "topic_replaced"))
            checkpoint.base += checkpoint.offset - offset + 1
            checkpoint.offset = offset
            self._saved_offset = -1
            await self.save(force=True)

    async def fold(self, records: Sequence[Stored]) -> list[Message]:
        """The caller must deliver the result before the next `save`."""
        messages: list[Message] = []
        for record in records:
            if self._may_be_of_another_topic(record):
                await self._producer.deliver(messages)
                messages = []
                await self._producer.dependency.retry(self.check_place)
            if record.offset > self.checkpoint.offset:
                await self._producer.deliver(messages)
                messages = []
                await self._producer.dependency.retry(lambda until=record: self._catch_up(until))  # type: ignore[misc]
            if record.offset >= self.checkpoint.offset:
                messages += self._apply(record)
        return messages

    def _may_be_of_another_topic(self, record: Stored) -> bool:
        """It has an old offset and a new time, or the ticks before it are missing, as faust drops old offsets."""
        latest_time = self.checkpoint.latest_time
        if latest_time is None or record.time < self._place_checked_at:
            return False
        if record.offset < self.checkpoint.offset:
            return record.time > latest_time
        return record.time - latest_time > LONGEST_PAUSE_IN_TICKS * self._settings.tick_seconds

    async def save(self, *, force: bool = False) -> None:
        checkpoint = self.checkpoint
        due = force or time.monotonic() - self._saved_at >= self._settings.snapshot_interval
        if due and checkpoint.offset != self._saved_offset:
            self._saved_offset = checkpoint.offset
            self._saved_at = time.monotonic()
            content = msgpack.encode(structs.asdict(checkpoint) | {"fold": self.contents.state})
            await self._snapshots.save(checkpoint.base + checkpoint.offset, content)

    async def _catch_up(self, until: Stored) -> None:
        number = self._number
        checkpoint = self.checkpoint
        async with Reader(self._settings, self._stage.input_topic) as reader:
            loss_to_report = 0 < checkpoint.offset < (await reader.starts([number]))[number]
            async for records in reader.read({number: checkpoint.offset}, {number: until.offset}):
                messages = []
                if loss_to_report and records:
                    messages = self._report_loss(records[0])
                    loss_to_report = False
                messages += [message for record in records for message in self._apply(record)]
                await self._producer.deliver(messages)
                await self.save()
        if loss_to_report:
            await self._producer.deliver(self._report_loss(until))
        checkpoint.offset = until.offset

    def _report_loss(self, first_kept: Stored) -> list[Message]:
        metrics.DROPPED.labels("expired_input").inc(first_kept.offset - self.checkpoint.offset)
        log.error("Kafka deleted partition %d up to offset %d before it was read", self._number, first_kept.offset)
        return self.contents.lose_input(first_kept.time, "retention")

    def _apply(self, record: Stored) -> list[Message]:
        checkpoint = self.checkpoint
        checkpoint.offset = record.offset + 1
        checkpoint.latest_time = max(record.time, checkpoint.latest_time or 0)
        self.folded_until = record.time
        errors: list[Exception] = []
        messages = self.contents.apply(record.value or b"", record.time, errors.append)
        if errors:
            messages.append(dead_letter(self._settings.topic(self._stage.input_topic), record, reason_for(errors[0])))
        return messages
