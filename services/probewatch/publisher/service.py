"""The publisher: follows `changes`, and writes the Events that are due, no faster than `event_rate`."""

import asyncio
import logging
import time
from urllib.parse import quote

from probewatch.adapters.kafka.changes import ChangeFeed
from probewatch.adapters.kafka.states import StateReader
from probewatch.adapters.kubernetes.api import Api, ForbiddenError, StatusError, find_credentials
from probewatch.contracts.states import Update
from probewatch.core.problems.freshness import STALE_AFTER
from probewatch.errors import RefusedError, UnavailableError
from probewatch.publisher.events import event_for
from probewatch.publisher.pending import PendingEvents, Write
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
WRITERS = 16  # Each is in another namespace, so a few in which the API server is slow do not hold up the rest.
IDLE_CHECK = 0.25
WRITE_TIMEOUT = 15.0
RETRY_AFTER = 3.0
RETRY_REFUSED_AFTER = 30.0
THROTTLED_FOR_A_PAUSE = 3


class Publisher:
    def __init__(self, settings: Settings, api: Api, pending: PendingEvents) -> None:
        self._api = api
        self._pending = pending
        self._spacing = 1 / settings.event_rate
        self._dependency = Dependency("api_server")
        self._free_writers = asyncio.Semaphore(WRITERS)
        self._refusals = Dependency("api_server_namespaces")
        self._refused_at = 0.0
        self._paused_until = 0.0
        self._throttled: set[str] = set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as writers:
                while True:
                    await self._free_writers.acquire()
                    write = await self._next_write()
                    writers.create_task(self._write(write)).add_done_callback(lambda _: self._free_writers.release())
                    await asyncio.sleep(self._spacing)
        except* RefusedError as refused:
            raise refused.exceptions[0] from None

    async def _next_write(self) -> Write:
        while True:
            metrics.report_dropped(self._pending.dropped)
            now = time.time()
            if self._refusals.trouble and now - self._refused_at > 2 * RETRY_REFUSED_AFTER:
                self._refusals.works()
            if now >= self._paused_until and (write := self._pending.take(now)):
                return write
            await asyncio.sleep(min(self._spacing, IDLE_CHECK))

    async def _write(self, write: Write) -> None:
        path = f"/apis/events.k8s.io/v1/namespaces/{quote(write.namespace, safe='')}/events"
        try:
            await self._api.json("POST", path, json=event_for(write.event, time.time()), seconds=WRITE_TIMEOUT)
        except (UnavailableError, RefusedError) as error:
            self._handle_failure(write, error)
        else:
            metrics.EVENTS_WRITTEN.inc()
            self._throttled.clear()
            self._dependency.works()
            self._pending.written(write, time.time())

    def _handle_failure(self, write: Write, error: UnavailableError | RefusedError) -> None:
        now = time.time()
        status = error.status if isinstance(error, StatusError) else None
        is_being_deleted = "being terminated" in str(error)
        if status == 409:  # An earlier try has written this Event.
            self._pending.written(write, now)
        elif status in (400, 404, 413, 422) or is_being_deleted:
            # The API server takes no Event about this pod, or its namespace is being deleted or has gone.
            metrics.DROPPED.labels("refused_event").inc()
            if is_being_deleted:  # That is a 403 too, but no permission is missing.
                log.info("the namespace %s is being deleted, and takes no more Events", write.namespace)
            else:
                log.warning("%s", error)
            self._pending.forget(write.pod_uid)
            self._pending.written(write, now)
        elif isinstance(error, ForbiddenError):  # It may be a quota or a policy of this one namespace.
            self._refused_at = now
            refusal = ForbiddenError(f"Events are refused in the namespace {write.namespace}: {error}")
            refusal.without_names = error.without_names
            self._refusals.fails(refusal)
            self._pending.failed(write, now, RETRY_REFUSED_AFTER)
        elif isinstance(error, RefusedError) and not self._dependency.has_worked:
            raise error  # A login that has never worked is a mistake in the configuration.
        else:
            self._dependency.fails(error)
            retry_after = RETRY_AFTER
            if isinstance(error, StatusError) and status == 429:
                retry_after = error.retry_after
                # An admission plugin can limit one namespace's Events. Several in a row show an overloaded server.
                self._throttled.add(write.namespace)
                if len(self._throttled) >= THROTTLED_FOR_A_PAUSE:
                    self._paused_until = now + retry_after
                    self._throttled = set()
            self._pending.failed(write, now, retry_after)


async def _end_what_is_over(settings: Settings, pending: PendingEvents) -> bool:
    """Returns whether the states could be trusted."""
    open_kinds: dict[str, tuple[str, ...]] = {}

    async def note(updates: list[Update]) -> None:
        for key, record, _ in updates:
            if record and (kinds := tuple(each.kind for each in record.troubles if each.ended_at is None)):
                open_kinds[key.uid] = kinds

    reader = StateReader(settings, note, settings.cluster.__eq__, with_replays=True)
    await reader.read_once()
    freshness = reader.freshness(settings.cluster, time.time())
    if freshness.doubt(time.time()):
        return False
    pending.end_what_is_over(lambda uid: open_kinds.get(uid, ()), freshness.folded_until)
    return True


async def run(settings: Settings) -> None:
    pending = PendingEvents(settings.reminder_interval, settings.remind_for)
    feed = ChangeFeed(settings, "publisher", pending)

    has_lost_changes = asyncio.Event()
    feed.follower.on_loss = lambda _: has_lost_changes.set()

    async def return_to_the_states() -> None:
        """A reminder says that a problem still lasts, and the change that ended it may be among the lost."""
        while await has_lost_changes.wait():
            await asyncio.sleep(STALE_AFTER)  # Fresh states are then later than the loss.
            has_lost_changes.clear()
            if not await Dependency("kafka_states").retry(lambda: _end_what_is_over(settings, pending)):
                has_lost_changes.set()

    async def publish(api: Api) -> None:
        await feed.caught_up.wait()
        await Publisher(settings, api, pending).run()

    async with Api(find_credentials(settings)) as api:
        await together(feed.run(), publish(api), return_to_the_states())
