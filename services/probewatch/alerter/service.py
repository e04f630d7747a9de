"""The alerter: follows `changes`, and keeps every receiver up to date.

Its clock goes only as far as it has read the topic. So no `for` runs out while a recovery may be waiting unread.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Protocol

import aiohttp
from prometheus_client import REGISTRY

from probewatch.adapters.kafka.changes import ChangeFeed, ChangeHandler, Outage
from probewatch.alerter.heartbeat import Heartbeat
from probewatch.alerter.notices import Notices
from probewatch.alerter.receivers.alertmanager import Alertmanager, alertmanager_login
from probewatch.alerter.receivers.base import Receiver
from probewatch.alerter.receivers.chat import Chat, chat_services
from probewatch.alerter.receivers.leftovers import sender_name
from probewatch.alerter.receivers.webhook import Webhook
from probewatch.alerter.rules import load_rules
from probewatch.alerter.tracker import AlertTracker
from probewatch.alerter.workload_metrics import WorkloadMetrics
from probewatch.contracts.records import Change
from probewatch.runtime import metrics
from probewatch.runtime.memory import return_large_buffers
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.settings.names import named

log = logging.getLogger("probewatch")
EVALUATE_EVERY = 0.25
REVIEWS_AT_ONCE = 2000  # These take about a tenth of a second. Then new changes and the receivers get their turn.
REQUEST_TIMEOUT = 20.0
# After Kafka's return, agents and compactors need up to this long to reconnect and to send what they have kept.
LONGEST_RECONNECT = 45.0
STALE_AFTER = 30.0


class Feed(Protocol):
    """Gives the alerter its changes, and saves its state with the place that they have reached."""

    caught_up: asyncio.Event
    known_until: float
    last_outage: Outage | None

    async def run(self) -> None: ...
    async def save(self) -> None: ...


FeedFor = Callable[[ChangeHandler], Feed]


class Alerter:
    def __init__(self, settings: Settings, session: aiohttp.ClientSession, feed_for: FeedFor, sender: str) -> None:
        self._tracker = tracker = AlertTracker(load_rules(settings.rules), settings.runbook_url, settings.page_url)
        services = chat_services(settings)
        self._feed = feed_for(self)
        self._unsaved = asyncio.Event()
        self.workloads = WorkloadMetrics(tracker, settings.max_series, per_pod=settings.per_pod_metrics)
        self._receivers: list[Receiver] = []
        for index in range(len(settings.alertmanagers)):
            self._receivers.append(
                Alertmanager(settings, index, session, tracker, sender=sender, is_sure=self._is_sure)
            )
        for index, url in enumerate(settings.webhooks):
            self._receivers.append(Webhook(url, index, session, tracker, self._unsaved.set))
        self._notices = notices = Notices(tracker, [service.id for service in services])
        self._chats = [Chat(service, notices, settings.page_url, self._unsaved.set) for service in services]
        self._heartbeats = [Heartbeat(settings.heartbeat_url, session, self._is_well)] if settings.heartbeat_url else []

    def _is_sure(self) -> bool:
        return self._feed.caught_up.is_set() and time.time() - self._feed.known_until < STALE_AFTER

    def _is_well(self) -> bool:
        """A problem would be seen, and somebody would be told of it."""
        troubles = [each.has_trouble for each in self._receivers] + [each.has_trouble for each in self._chats]
        reaches_nobody = bool(troubles) and all(troubles)
        return self._is_sure() and not reaches_nobody

    def apply(self, change: Change, now: float, stored_at: float) -> None:
        self._tracker.apply(change, now, stored_at)
        if self._feed.caught_up.is_set():  # The history that is read at the start has been counted before.
            self.workloads.count(change, now)

    def dump(self) -> bytes:
        return self._tracker.dump()

    def restore(self, saved: bytes) -> None:
        self._tracker.restore(saved)
        self._notices.restore()
        for chat in self._chats:
            chat.wake()
        for key, alert in self._tracker.alerts.items():
            for receiver in self._receivers:
                receiver.tell(key, alert)

    async def run(self) -> None:
        senders = [each.run() for each in self._receivers] + [each.run() for each in self._chats]
        senders += [each.run() for each in self._heartbeats]
        await together(self._feed.run(), self._evaluate(), self._save(), *senders)

    async def _evaluate(self) -> None:
        tracker = self._tracker
        feed = self._feed
        await feed.caught_up.wait()
        while True:
            if outage := feed.last_outage:
                tracker.pause_waits(outage.ended_at + min(outage.seconds, LONGEST_RECONNECT))
            now = time.time()
            changed = tracker.evaluate(now, feed.known_until, REVIEWS_AT_ONCE)
            for alert in changed:
                log.info("%s: %s", "firing" if alert.firing else "resolved", alert.annotations["summary"])
                key = alert.key
                for receiver in self._receivers:
                    receiver.tell(key, alert)
                self._unsaved.set()
            if self._notices.update(changed, now):
                for chat in self._chats:
                    chat.wake()
                self._unsaved.set()
            metrics.ALERTS.set(tracker.firing_count)
            metrics.report_dropped(tracker.dropped)
            metrics.report_dropped(self._notices.dropped)
            await asyncio.sleep(0.01 if tracker.next_review_at <= feed.known_until else EVALUATE_EVERY)

    async def _save(self) -> None:
        """Saves soon after each notification, so that a restart does not repeat it."""
        while await self._unsaved.wait():
            self._unsaved.clear()
            began = time.process_time()
            await self._feed.save()
            await asyncio.sleep(min(max(1, 10 * (time.process_time() - began)), 30))


async def run(settings: Settings) -> None:
    await run_on(settings, lambda alerter: ChangeFeed(settings, "alerter", alerter))


async def run_on(settings: Settings, feed_for: FeedFor, namespace: str | None = None) -> None:
    alertmanager_login(settings)  # A mistake in the settings shows at once.
    return_large_buffers()
    if not (settings.alertmanagers or settings.webhooks or settings.notify):
        log.warning("alerts are only logged, because %s are empty", named("alertmanagers", "webhooks", "notify"))
    timeout = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT, sock_connect=5)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(timeout=timeout, connector=connector) as session:
        alerter = Alerter(settings, session, feed_for, sender_name(settings, namespace))
        metrics.ALERTER_RUNNING.labels(settings.cluster).set(1)
        REGISTRY.register(alerter.workloads)
        await alerter.run()
