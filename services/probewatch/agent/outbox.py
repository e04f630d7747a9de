"""Commits the node machine's batches to the spool, and sends them on to Kafka.

A batch is committed together with the state that made it, and is removed only once Kafka has acknowledged it. So a
crash or an outage can repeat a batch, and anything that is lost is reported as a gap.
"""

import asyncio
import fcntl
import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.agent import saved_state
from probewatch.agent.local_readiness import LOCAL_HEAD_START
from probewatch.agent.spool import Spool
from probewatch.core.node.machine import NodeMachine
from probewatch.core.observations import Resumed
from probewatch.errors import ProbewatchError
from probewatch.runtime.service import wait_for
from probewatch.settings import Settings
from probewatch.settings.names import named
from probewatch.sources.kubelet_log.live import Position

log = logging.getLogger("probewatch")
T = TypeVar("T")
COMMIT_SPACING = 1.0  # The first transition is committed at once, and those of a burst share batches.
SAVE_EVERY = 9.0  # Each save sends a batch, which is the heartbeat. It is due every 10 s, and is tried each second.
CLOCK_SETBACK = 60.0
_LOSSES = {"spool_full": "the spool was full", "corrupt_spool": "the spool was corrupt"}


async def lock_folder(folder: Path) -> IO[bytes]:
    """Waits for an agent that is being replaced to let go."""
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # noqa: ASYNC240 - once, at start
        file = (folder / "lock").open("ab")
    except OSError as error:
        raise ProbewatchError(f"cannot write {folder}: {error.strerror}. Change {named('state_dir')}.") from error
    logged = False
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        except BlockingIOError:
            if not logged:
                logged = True
                log.info("waiting for the other agent that uses %s to stop", folder)
            await asyncio.sleep(0.1)


class Outbox:
    def __init__(self, settings: Settings, node: str) -> None:
        self._settings = settings
        self._spool = Spool(settings.state_dir / "spool.sqlite", settings.spool_bytes)
        self._disk = ThreadPoolExecutor(1)  # A slow disk must not delay the readiness view.
        self._waiting = asyncio.Event()
        self._saved_at = self._delivered_at = time.time()
        self.due = asyncio.Event()
        self.machine, self.log_position = self._resume(node)

    def _resume(self, node: str) -> tuple[NodeMachine, Position | None]:
        settings = self._settings
        now = time.time()
        saved = None
        try:
            saved = saved_state.decode(self._spool.saved) if self._spool.saved else None
        except msgspec.DecodeError as error:
            self._spool.set_aside(error)
        if (
            not saved
            or (saved.machine.cluster, saved.machine.node) != (settings.cluster, node)
            or saved.machine.now > now + CLOCK_SETBACK
        ):
            return NodeMachine.begin(settings.cluster, node, uuid.uuid4().hex[:16], now), None
        machine = NodeMachine(saved.machine)
        position = saved.log_position if saved.log_name == settings.kubelet_log else None
        machine.observe(Resumed(now, log_continues=position is not None))
        return machine, position

    async def commit(self, *, closing: bool = False) -> None:
        machine = self.machine
        now = time.time()
        if machine.state.now > now + CLOCK_SETBACK and not closing:
            raise ProbewatchError(
                "the clock was set back; the agent stops, and begins a new epoch when it is restarted"
            )
        had_losses = bool(self._spool.losses)
        while self._spool.losses:
            cause, span = self._spool.losses.pop()
            start, end = span or (self._delivered_at, now)
            machine.emit("gap", start, duration_seconds=end - start, cause=cause, message=_LOSSES[cause])
        if had_losses:
            machine.restate()
        batch = machine.take_batch(closing=closing, even_empty=abs(now - self._saved_at) >= SAVE_EVERY)
        if batch is None:
            return
        self._saved_at = now
        saved = saved_state.Saved(machine.state, self._settings.kubelet_log, self.log_position)
        state = saved_state.encode(saved)
        await self._on_disk(lambda: self._spool.commit(state, [batch] if self._settings.kafka else []))
        self._waiting.set()

    async def keep_committing(self) -> None:
        while True:
            await wait_for(self.due, COMMIT_SPACING)
            await asyncio.sleep(LOCAL_HEAD_START)
            had_transitions = bool(self.machine.transitions)
            await self.commit()
            await asyncio.sleep(COMMIT_SPACING if had_transitions else 0)

    async def keep_sending(self, producer: Producer) -> None:
        delay = 0.2
        while True:
            try:
                await self.send_all(producer)
                await wait_for(self._waiting, SAVE_EVERY)
                delay = 0.2
            except ProbewatchError as error:  # Even a refused login must not take the local view down.
                producer.dependency.fails(error)
                await asyncio.sleep(delay)
                delay = min(delay * 2, 5)

    async def send_all(self, producer: Producer) -> None:
        while batches := await self._on_disk(self._spool.oldest):
            await producer.send([Message("transitions", batch.key, batch.value) for batch in batches])
            producer.dependency.works()
            await self._on_disk(lambda: self._spool.remove_through(batches[-1].id))
        self._delivered_at = time.time()

    async def close(self) -> None:
        await self._on_disk(self._spool.close)
        self._disk.shutdown()

    async def _on_disk(self, work: Callable[[], T]) -> T:
        # Shielded: a batch that was taken from the machine must reach the spool even if the agent is stopping.
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._disk, work))
