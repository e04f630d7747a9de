"""Follows `changes` for a service that builds state of its own from them.

The state is saved together with its place, so after a restart the service goes on exactly where the state ends.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Protocol

from msgspec import Raw, msgpack, structs

from probewatch.adapters.kafka.dead_letters import dead_letter, reason_for
from probewatch.adapters.kafka.follower import Follower, Place
from probewatch.adapters.kafka.outputs import RecentIds
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Stored
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.contracts.records import Change, decode_record
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.runtime.service import together
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
MAX_UNSENT_LETTERS = 100
_MSGPACK_BIN_32 = b"\xc6"


class ChangeHandler(Protocol):
    def apply(self, change: Change, now: float, stored_at: float) -> None: ...
    def dump(self) -> bytes: ...
    def restore(self, saved: bytes) -> None: ...


class Checkpoint(Place):
    state: bytes = b""


class ChangeFeed:
    """`caught_up` is set once the handler has seen the whole topic, so that it never acts on half of a history.

    With no saved state, it begins at `since`, or with the oldest change.
    """

    def __init__(self, settings: Settings, name: str, handler: ChangeHandler, since: float | None = None) -> None:
        self._settings = settings
        self._handler = handler
        self._producer = Producer(settings)
        self._snapshots = Snapshots(settings, self._producer, "service-state", f"{name}:{settings.cluster}")
        self._position = 0
        self._recent = RecentIds()
        self._saving = asyncio.Lock()
        self._letters: asyncio.Queue[Message] = asyncio.Queue(MAX_UNSENT_LETTERS)
        self._is_first_run = True
        self.follower = Follower(settings, "changes", self._receive, since=since, dependency=self._producer.dependency)
        self.is_restored = asyncio.Event()
        self.caught_up = self.follower.caught_up

    async def run(self) -> None:
        async with self._producer:
            await self._load()
            try:
                await together(self.follower.run(), self._keep_saving(), self._send_letters())
            finally:
                with suppress(TimeoutError, ProbewatchError):
                    await asyncio.wait_for(self.save(), 5)

    async def _load(self) -> None:
        if saved := await self._producer.dependency.retry(self._snapshots.load):
            checkpoint = msgpack.decode(saved.content, type=Checkpoint)
            self.follower.place = Place(checkpoint.offsets, checkpoint.latest_times)
            self._position = saved.position
            self._is_first_run = False
            del saved
            self._handler.restore(checkpoint.state)
        self.is_restored.set()

    async def save(self) -> None:
        async with self._saving:
            if self.is_restored.is_set():
                self._position += 1
                await self._snapshots.save(self._position, *self._encode())

    def _encode(self) -> tuple[bytes, bytes]:
        """A `Checkpoint` in two parts. To encode it whole would copy the state, which can be 100 MiB."""
        state = self._handler.dump()
        start_of_state = Raw(_MSGPACK_BIN_32 + len(state).to_bytes(4))
        return msgpack.encode(structs.asdict(self.follower.place) | {"state": start_of_state}), state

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

    async def _receive(self, records: list[Stored]) -> None:
        for record in records:
            self._apply(record)

    def _apply(self, record: Stored) -> None:
        now = time.time()
        if self._is_first_run and not self.caught_up.is_set():
            now = min(now, record.time)  # What happened before the service was installed is not news.
        try:
            change = decode_record(record.value or b"")
            is_ours = change.cluster == self._settings.cluster
            if isinstance(change, Change) and is_ours and self._recent.is_new(change.id):
                self._handler.apply(change, now, record.time)
        except Exception as error:  # The handler is pure, so a retry would fail again and block every later change.
            metrics.DROPPED.labels("unreadable_record").inc()
            with suppress(asyncio.QueueFull):
                self._letters.put_nowait(dead_letter(self._settings.topic("changes"), record, reason_for(error)))
