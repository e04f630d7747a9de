"""Writes the node's readiness answers to its Redis and to the `readiness` topic.

A change is written at once, and all answers are renewed well within their lease. If the agent stops, they expire.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.redis.view import ViewWriter
from probewatch.agent.local_readiness import LOCAL_HEAD_START, LocalReadiness
from probewatch.contracts.readiness import SNAPSHOTS_PER_LEASE
from probewatch.contracts.status import Sources
from probewatch.errors import ProbewatchError
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.health import current_status
from probewatch.runtime.service import together, wait_for

RENEWALS_PER_LEASE = 5
SNAPSHOT_SPACING = 1.0
MAX_PENDING = 10_000
NEXT_REDIS_SUFFIX = ".next"
NEXT_REDIS_POLL = 0.5


async def keep_redis(readiness: LocalReadiness, writer: ViewWriter, lease: float) -> None:
    writing = _keep_writing(readiness, writer, lease, Dependency("redis"))
    if writer.url.startswith("unix://"):
        await together(writing, _fill_next_redis(readiness, writer, lease))
    else:
        await writing


async def _fill_next_redis(readiness: LocalReadiness, current: ViewWriter, lease: float) -> None:
    """The chart starts a new Redis beside the old, at the socket's name plus `.next`, and swaps them when full."""
    address = urlsplit(current.url)
    next_address = address.path + NEXT_REDIS_SUFFIX
    socket = Path(unquote(next_address))

    async def until_swapped() -> None:
        await _until(lambda: not socket.exists())
        # The first writer stays with the old Redis until that has stopped, a moment after the swap.
        await asyncio.sleep(lease / RENEWALS_PER_LEASE)

    while True:
        await _until(socket.exists)
        dependency = Dependency("next_redis")
        async with aclosing(current.for_url(current.url.replace(address.path, next_address, 1))) as writer:
            await together(_keep_writing(readiness, writer, lease, dependency), until_swapped())
        dependency.forget()


async def _until(condition: Callable[[], bool]) -> None:
    while not condition():  # noqa: ASYNC110 - a file has no event to wait for
        await asyncio.sleep(NEXT_REDIS_POLL)


async def _keep_writing(readiness: LocalReadiness, writer: ViewWriter, lease: float, dependency: Dependency) -> None:
    wake = asyncio.Event()
    pending = set[str]()
    renew_at = 0.0

    def on_change(uids: set[str]) -> None:
        if len(pending) < MAX_PENDING:  # The next full write covers the rest.
            pending.update(uids)
        wake.set()

    with readiness.listening(on_change):
        await readiness.is_open.wait()
        while True:
            changed = pending.copy()
            now = time.time()
            pending.clear()
            try:
                if changed:
                    gone = list(changed - readiness.entries.keys())
                    if await writer.write(readiness.snapshot(changed), gone=gone) == "empty":
                        renew_at = 0
                if now >= renew_at and readiness.is_synced:
                    await writer.write(readiness.snapshot())
                    dependency.works()
                    first_expiry = min((entry.confirmed for entry in readiness.entries.values()), default=now) + lease
                    renew_at = now + max(0.5, min(lease / RENEWALS_PER_LEASE, (first_expiry - now) / 3))
            except ProbewatchError as error:
                dependency.fails(error)
                renew_at = 0
                await asyncio.sleep(0.5)
            await wait_for(wake, max(0.1, renew_at - time.time()))


async def keep_topic(
    readiness: LocalReadiness, producer: Producer, lease: float, sources: Callable[[], Sources]
) -> None:
    """Snapshots bypass the spool. An old one is worthless, so one that fails is replaced by a new one."""
    wake = asyncio.Event()
    with readiness.listening(lambda _: wake.set()):
        await readiness.is_open.wait()
        while True:
            try:
                if readiness.is_synced:
                    snapshot = readiness.snapshot()
                    snapshot.status = current_status(sources())
                    await producer.send([Message("readiness", snapshot.key(), snapshot.encode())])
                    producer.dependency.works()
            except ProbewatchError as error:
                producer.dependency.fails(error)
                await asyncio.sleep(2 * SNAPSHOT_SPACING)
                wake.set()
            await asyncio.sleep(SNAPSHOT_SPACING)
            await wait_for(wake, lease / SNAPSHOTS_PER_LEASE - SNAPSHOT_SPACING)
            await asyncio.sleep(LOCAL_HEAD_START)
