"""Carries the board to the node's Redis and to the `readiness` topic."""

import asyncio
import time

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.redis_view import ViewWriter
from probewatch.adapters.service import Dependency, wait_for
from probewatch.agent.board import LOCAL_HEAD_START, Board
from probewatch.errors import ProbewatchError

RENEWALS_PER_LEASE = 5
SNAPSHOTS_PER_LEASE = 3
SNAPSHOT_SPACING = 1.0
MAX_PENDING = 10_000


async def keep_redis(board: Board, writer: ViewWriter, lease: float) -> None:
    dependency, wake, pending = Dependency("redis"), asyncio.Event(), set[str]()
    renew_at = 0.0

    def note(uids: set[str]) -> None:
        if len(pending) < MAX_PENDING:  # the next whole write has the rest
            pending.update(uids)
        wake.set()

    board.listeners.append(note)
    await board.is_open.wait()
    while True:
        changed, now = pending.copy(), time.time()
        pending.clear()
        try:
            if (
                changed
                and await writer.write(board.snapshot(changed), gone=list(changed - board.entries.keys())) == "empty"
            ):
                renew_at = 0
            if now >= renew_at and board.is_synced:
                await writer.write(board.snapshot())
                dependency.works()
                first_end = min((entry.confirmed for entry in board.entries.values()), default=now) + lease
                renew_at = now + max(0.5, min(lease / RENEWALS_PER_LEASE, (first_end - now) / 3))
        except ProbewatchError as error:
            dependency.fails(error)
            renew_at = 0
            await asyncio.sleep(0.5)
        await wait_for(wake, max(0.1, renew_at - time.time()))


async def keep_topic(board: Board, producer: Producer, lease: float) -> None:
    """Past the spool: an old snapshot is worth nothing, so one that fails is replaced and not resent."""
    wake = asyncio.Event()
    board.listeners.append(lambda _: wake.set())
    await board.is_open.wait()
    while True:
        try:
            if board.is_synced:
                snapshot = board.snapshot()
                await producer.send([Message("readiness", snapshot.key(), snapshot.encode())])
                producer.dependency.works()
        except ProbewatchError as error:
            producer.dependency.fails(error)
            await asyncio.sleep(2 * SNAPSHOT_SPACING)
            wake.set()
        await asyncio.sleep(SNAPSHOT_SPACING)
        await wait_for(wake, lease / SNAPSHOTS_PER_LEASE - SNAPSHOT_SPACING)
        await asyncio.sleep(LOCAL_HEAD_START)
