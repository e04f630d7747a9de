"""The alerter: follows `states`, and keeps every receiver up to date.

Its clock goes only as far as the cluster has been seen. So no `for` runs out while a recovery may be unreported. When
that clock stands still for long, it says so, with an alert of its own.
"""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from functools import partial

import aiohttp
from prometheus_client import REGISTRY

from probewatch.adapters.kubernetes.api import Api, find_credentials
from probewatch.alerter.channel import Audience
from probewatch.alerter.container_logs import ContainerLogs
from probewatch.alerter.feeds import FeedFor, KafkaFeed
from probewatch.alerter.heartbeat import Heartbeat
from probewatch.alerter.notices import Notices
from probewatch.alerter.receivers.alertmanager import Alertmanager, alertmanager_login
from probewatch.alerter.receivers.base import Receiver
from probewatch.alerter.receivers.chat import Chat, chat_services
from probewatch.alerter.receivers.leftovers import sender_name
from probewatch.alerter.receivers.webhook import Webhook
from probewatch.alerter.routes import Routes
from probewatch.alerter.rules import load_rules
from probewatch.alerter.state import Alert
from probewatch.alerter.tracker import AlertTracker
from probewatch.alerter.workload_metrics import WorkloadMetrics
from probewatch.contracts.records import Change
from probewatch.contracts.states import StateKey, Update
from probewatch.core.problems.freshness import blindness
from probewatch.runtime import metrics
from probewatch.runtime.memory import return_large_buffers
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.settings.names import named

log = logging.getLogger("probewatch")
EVALUATE_EVERY = 0.25
REVIEWS_AT_ONCE = 500  # These take about a tenth of a second. Then new states and the receivers get their turn.
SHORT_PAUSE = 0.01
LONGEST_PAUSE = 1.0
REQUEST_TIMEOUT = 20.0


class Alerter:
    def __init__(self, settings: Settings, session: aiohttp.ClientSession, feed_for: FeedFor, sender: str) -> None:
        self._cluster = settings.cluster
        self._tracker = tracker = AlertTracker(
            load_rules(settings.rules), settings.runbook_url, settings.page_url, time.time(), settings.flap_seconds
        )
        services = chat_services(settings)
        routes = Routes(settings)
        self._feed = feed_for(self)
        self._unsaved = asyncio.Event()
        self._has_evaluated = False
        self.logs: ContainerLogs | None = None
        self.workloads = WorkloadMetrics(tracker, settings.max_series, per_pod=settings.per_pod_metrics)
        self._receivers: list[Receiver] = []
        for index in range(len(settings.alertmanagers)):
            self._receivers.append(
                Alertmanager(settings, index, session, tracker, sender=sender, is_sure=self._is_sure)
            )
        for index, url in enumerate(settings.webhooks):
            self._receivers.append(Webhook(url, index, session, tracker, self._unsaved.set, routes.sends_to))
        audiences = [Audience(each.id, partial(routes.sends_to, each.name), each.room_for_names) for each in services]
        self._notices = notices = Notices(tracker, audiences)
        self._chats = [Chat(service, notices, settings.page_url, self._unsaved.set) for service in services]
        self._heartbeats = [Heartbeat(settings.heartbeat_url, session, self._is_well)] if settings.heartbeat_url else []

    def _is_sure(self) -> bool:
        now = time.time()
        return self._has_evaluated and blindness(self._tracker.health, self._feed.freshness(now), now) is None

    def _is_well(self) -> bool:
        """A problem would be seen, and somebody would be told of it."""
        troubles = [each.has_trouble for each in self._receivers] + [each.has_trouble for each in self._chats]
        reaches_nobody = bool(troubles) and all(troubles)
        return self._is_sure() and not reaches_nobody

    def apply(self, change: Change, now: float, stored_at: float) -> None:
        if not change.replayed:  # A recording's pods are not of this cluster.
            self._tracker.add_evidence(change)
        if self._feed.gives_news:  # The history that is read at the start has been counted before.
            self.workloads.count(change, now)

    def update(self, updates: list[Update]) -> None:
        now = time.time()
        for update in updates:
            self._tracker.update(update, now)

    def inherited_keys(self) -> list[StateKey]:
        keys = self._tracker.inherited_keys
        self._tracker.inherited_keys = []
        return keys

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
        while True:
            now = time.time()
            freshness = feed.freshness(now)
            blind = blindness(tracker.health, freshness, now)
            changed = tracker.note_blindness(self._cluster, blind or feed.own_trouble, now)
            has_more_to_do = False
            if feed.is_loaded:
                changed += tracker.evaluate(now, freshness.seen_until, freshness.folded_until, REVIEWS_AT_ONCE)
                self._has_evaluated = True
                has_more_to_do = tracker.next_review_at <= freshness.seen_until
            if self.logs:
                await self.logs.add_to(changed)
            self._tell(changed, now)
            self.workloads.measure(now, is_sure=feed.is_loaded and not blind)
            metrics.ALERTS.set(tracker.firing_count)
            metrics.SEEN_UNTIL.labels(self._cluster).set(freshness.seen_until)
            metrics.report_dropped(tracker.dropped)
            metrics.report_dropped(self._notices.dropped)
            await (_let_the_input_catch_up() if has_more_to_do else asyncio.sleep(EVALUATE_EVERY))

    def _tell(self, changed: list[Alert], now: float) -> None:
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

    async def _save(self) -> None:
        """Saves soon after each notification, so that a restart does not repeat it."""
        while await self._unsaved.wait():
            self._unsaved.clear()
            began = time.process_time()
            await self._feed.save()
            await asyncio.sleep(min(max(1, 10 * (time.process_time() - began)), 30))


async def _let_the_input_catch_up() -> None:
    """A kill may be behind a storm's states. So the work that can wait does so until the process has had a rest."""
    deadline = time.monotonic() + LONGEST_PAUSE
    while time.monotonic() < deadline:
        began = time.process_time()
        await asyncio.sleep(SHORT_PAUSE)
        if time.process_time() - began < SHORT_PAUSE / 2:
            return


async def run(settings: Settings) -> None:
    await run_on(settings, lambda alerter: KafkaFeed(settings, alerter, time.time()))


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
        async with AsyncExitStack() as stack:
            if settings.alert_logs:
                alerter.logs = ContainerLogs(await stack.enter_async_context(Api(find_credentials(settings))))
            await alerter.run()
