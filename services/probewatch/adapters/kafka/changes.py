"""Follows `changes` for a service that builds state of its own from them.

The state is saved together with its offsets, so after a restart the service goes on exactly where the state ends.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import NamedTuple, Protocol

from msgspec import Raw, Struct, msgpack

from probewatch.adapters.kafka.dead_letters import dead_letter, reason_for
from probewatch.adapters.kafka.outputs import RecentIds
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.kafka.snapshots import SavedSnapshot, Snapshots
from probewatch.contracts.records import Change, decode_record
from probewatch.errors import ProbewatchError, UnavailableError
from probewatch.runtime import metrics
from probewatch.runtime.service import together
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
ASK_EVERY = 0.5
SHORTEST_OUTAGE = 5.0
MAX_UNSENT_LETTERS = 100
_MSGPACK_BIN_32 = b"\xc6"


class ChangeHandler(Protocol):
    def apply(self, change: Change, now: float, stored_at: float) -> None: ...
    def dump(self) -> bytes: ...
    def restore(self, saved: bytes) -> None: ...


class Checkpoint(Struct):
    offsets: dict[int, int]
    state: bytes
    latest_times: dict[int, float] = {}  # This is the latest timestamp that has been read in each partition.


class Outage(NamedTuple):
    seconds: float
    ended_at: float


class _End(NamedTuple):
    asked_at: float
    offsets: dict[int, int]


async def find_place(reader: Reader, saved: dict[int, int], latest_times: dict[int, float]) -> dict[int, int]:
    """Where to go on in each partition. It reports what has been lost since the offsets were saved."""
    offsets = {}
    for partition, start in (await reader.starts()).items():
        offset = saved.get(partition, 0)
        offsets[partition] = await reader.resume_at(partition, offset, latest_times.get(partition))
        if offsets[partition] < offset:
            metrics.DROPPED.labels("replaced_input").inc()
            log.error("partition %d of %s was created anew or cut, so changes may be lost", partition, reader.topic)
        elif 0 < offset < start:
            report_expired(reader, partition, start - offset)
        offsets[partition] = max(start, offsets[partition])
    return offsets


def report_expired(reader: Reader, partition: int, count: int) -> None:
    metrics.DROPPED.labels("expired_input").inc(count)
    log.error("Kafka deleted partition %d of %s before it was read", partition, reader.topic)


class ChangeFeed:
    """`caught_up` is set once the handler has seen the whole topic, so that it never acts on half of a history."""

    def __init__(self, settings: Settings, name: str, handler: ChangeHandler) -> None:
        self._settings = settings
        self._handler = handler
        self._producer = Producer(settings)
        self._snapshots = Snapshots(settings, self._producer, "service-state", f"{name}:{settings.cluster}")
        self._offsets: dict[int, int] = {}
        self._latest_times: dict[int, float] = {}
        self._position = 0
        self._recent = RecentIds()
        self._saving = asyncio.Lock()
        self._letters: asyncio.Queue[Message] = asyncio.Queue(MAX_UNSENT_LETTERS)
        self._is_first_run = True
        self._answered_at = time.time()
        self.caught_up = asyncio.Event()
        self.known_until = 0.0  # The handler has seen every change that was written before this.
        self.last_outage: Outage | None = None

    async def run(self) -> None:
        async with self._producer:
            await self._load()
            try:
                await together(self._producer.dependency.retry(self._follow), self._keep_saving(), self._send_letters())
            finally:
                with suppress(TimeoutError, ProbewatchError):
                    await asyncio.wait_for(self.save(), 5)

    async def _load(self) -> None:
        async def load() -> SavedSnapshot | None:
            began_at = time.time()
            found = await self._snapshots.load()
            self._note_answer(began_at)
            self._answered_at = time.time()  # A large snapshot takes a while, and that is no outage.
            return found

        if saved := await self._producer.dependency.retry(load):
            checkpoint = msgpack.decode(saved.content, type=Checkpoint)
            self._offsets = checkpoint.offsets
            self._latest_times = checkpoint.latest_times
            self._position = saved.position
            self._is_first_run = False
            del saved
            self._handler.restore(checkpoint.state)

    async def save(self) -> None:
        async with self._saving:
            if self._offsets:
                self._position += 1
                await self._snapshots.save(self._position, *self._encode())

    def _encode(self) -> tuple[bytes, bytes]:
        """A `Checkpoint` in two parts. To encode it whole would copy the state, which can be 100 MiB."""
        state = self._handler.dump()
        start_of_state = Raw(_MSGPACK_BIN_32 + len(state).to_bytes(4))
        fields = {"offsets": self._offsets, "latest_times": self._latest_times, "state": start_of_state}
        return msgpack.encode(fields), state

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(self._settings.snapshot_interval)
            await self.save()

    async def _send_letters(self) -> None:
        """One try is enough, because the record itself stays in `changes`."""
        while True:
            letter = await self._letters.get()
            try:
                await self._producer.send([letter])
            except ProbewatchError as error:
                log.warning("a dead letter could not be written: %s", error)

    async def _follow(self) -> None:
        async with Reader(self._settings, "changes") as reader:
            self._producer.dependency.works()
            self._offsets = await find_place(reader, self._offsets, self._latest_times)
            await together(self._read(reader), self._follow_the_end(reader))

    async def _read(self, reader: Reader) -> None:
        async for records in reader.read(self._offsets):
            for record in records:
                if record.offset < self._offsets[record.partition]:
                    raise UnavailableError(f"the offsets of {reader.topic} have gone backwards")
                self._apply(record)
                self._offsets[record.partition] = record.offset + 1
                self._latest_times[record.partition] = max(record.time, self._latest_times.get(record.partition, 0))
            await asyncio.sleep(0)  # Records that are already fetched would otherwise keep all other work waiting.

    def _apply(self, record: Stored) -> None:
        now = time.time()
        if self._is_first_run and not self.caught_up.is_set():
            now = min(now, record.time)  # What happened before the service was installed is not news.
        try:
            change = decode_record(record.value or b"")
            if (
                isinstance(change, Change)
                and change.cluster == self._settings.cluster
                and self._recent.is_new(change.id)
            ):
                self._handler.apply(change, now, record.time)
        except Exception as error:  # The handler is pure, so a retry would fail again and block every later change.
            metrics.DROPPED.labels("unreadable_record").inc()
            with suppress(asyncio.QueueFull):
                self._letters.put_nowait(dead_letter(self._settings.topic("changes"), record, reason_for(error)))

    async def _follow_the_end(self, reader: Reader) -> None:
        """Keeps asking where the topic ends. Once that has been read, the time of the question is `known_until`."""
        goal: _End | None = None
        while True:
            asked_at = time.time()
            offsets_before = dict(self._offsets)
            ends = await reader.ends()
            self._note_answer(time.time())
            if any(ends[partition] < offset for partition, offset in offsets_before.items()):
                raise UnavailableError(f"the offsets of {reader.topic} have gone backwards")
            if goal and offsets_before == self._offsets and asked_at - goal.asked_at > SHORTEST_OUTAGE:
                # Records that Kafka deleted before they were read will never come.
                starts = await reader.starts()
                self._offsets = {partition: max(at, starts[partition]) for partition, at in self._offsets.items()}
            # A busy topic has always moved on, so an earlier end stays the goal until it has been reached.
            if goal is None or self._advance_to(goal):
                goal = _End(asked_at, ends)
                if self._advance_to(goal):
                    goal = None
            await asyncio.sleep(ASK_EVERY)

    def _advance_to(self, end: _End) -> bool:
        is_reached = all(self._offsets[partition] >= offset for partition, offset in end.offsets.items())
        if is_reached:
            self.known_until = end.asked_at
            self.caught_up.set()
        return is_reached

    def _note_answer(self, at: float) -> None:
        if at - self._answered_at > SHORTEST_OUTAGE:
            self.last_outage = Outage(at - self._answered_at, at)
        self._answered_at = at
