"""Runs the whole pipeline on a cluster's API server, with the alerter, and needs no other server.

The history is the only copy here. So the pipeline's state and the alerter's are committed with the rows, and after a
crash all three go on from the same moment.
"""

import asyncio
import time

from msgspec import Struct

from probewatch.alerter import service as alerter
from probewatch.alerter.feeds import Feed, Handler
from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change, Output
from probewatch.contracts.states import StateKey, Update
from probewatch.core.problems.freshness import Freshness
from probewatch.embedded.live import follow
from probewatch.embedded.one_look import API_SOURCE
from probewatch.embedded.watch import LiveCluster, PipelineState
from probewatch.history.database import Database
from probewatch.history.retention import Retention
from probewatch.history.writer import HistoryWriter
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.sources.kubelet_log.following import open_log

CHECK_EVERY = 0.25
SAVE_EVERY = 5.0  # The gap after a crash begins at most this much too early.
LIMIT = (
    "Pod status and Events show only some of the failed calls, and no stalled probe or latency. The agent shows all."
)


class _Saved(Struct):
    """A new field needs a default."""

    pipeline: PipelineState
    alerter: bytes
    watched_until: float


def fed_by(settings: Settings, namespace: str | None) -> str:
    return f"cluster {settings.cluster}" + (f" in namespace {namespace}" if namespace else "")


class ClusterInput:
    """It is also the alerter's `Feed`."""

    def __init__(self, settings: Settings, database: Database, namespace: str | None) -> None:
        self._settings = settings
        self._namespace = namespace
        saved = database.load("cluster", _Saved)
        self._cluster = LiveCluster(settings, namespace, self._add, saved.pipeline if saved else None)
        self._saved_alerter = saved.alerter if saved else b""
        self._watched_until = min(saved.watched_until, time.time()) if saved else 0.0  # Its clock may have been ahead.
        assessment = self._cluster.assessment
        assessment.limits = [LIMIT]
        assessment.now = self._watched_until or time.time()
        retention = Retention(database, settings.history_days, settings.history_bytes)
        self.writer = HistoryWriter(database, retention, API_SOURCE, assessment)
        self._cluster.pipeline.listeners.append(self.writer.note_states)
        self.writer.save_input = self._save_state
        self.writer.advance(assessment.now)
        self.writer.refresh = self._update_faults
        self.is_loaded = False
        self.gives_news = True
        self._alerter: Handler | None = None
        self._dependency = Dependency("api_server")
        self._has_news = False
        self._update_faults()

    async def run_with_alerter(self) -> None:
        def feed_for(handler: Handler) -> Feed:
            self._alerter = handler
            return self

        await alerter.run_on(self._settings, feed_for, self._namespace)

    async def run(self) -> None:
        if self._alerter and self._saved_alerter:
            self._alerter.restore(self._saved_alerter)
        self._saved_alerter = b""
        if self._alerter:
            now = time.time()
            self._alerter.update([Update(key, None, now) for key in self._alerter.inherited_keys() if self._lacks(key)])
            self._cluster.pipeline.listeners.append(self._tell_the_alerter)
            self._cluster.repeat_states()
        await together(self._dependency.retry(self._follow), self._keep_time())

    def _lacks(self, key: StateKey) -> bool:
        return self._cluster.pipeline.fold.record_of(key) is None

    @property
    def own_trouble(self) -> str | None:
        return self.writer.trouble

    def freshness(self, now: float) -> Freshness:
        if self.is_loaded:
            return self._cluster.freshness()
        return Freshness(obstacle=f"The pods have not been listed yet. {self._dependency.trouble or ''}".strip())

    async def save(self) -> None:
        self.writer.commit()

    async def _follow(self) -> None:
        await follow(self._settings, self._namespace, open_log(self._settings), self._cluster)

    def _add(self, record: Output | Incident) -> None:
        self.writer.add(record)
        self._has_news = True

    def _tell_the_alerter(self, outputs: list[Output], updates: list[Update], now: float) -> None:
        assert self._alerter is not None
        for output in outputs:
            if isinstance(output, Change):
                self._alerter.apply(output, now, now)
        self._alerter.update(updates)

    async def _keep_time(self) -> None:
        saved_at = 0.0
        while True:
            began = time.monotonic()
            now = time.time()
            if self._cluster.is_running:
                self._follow_the_clock(now)
            if self._has_news or began - saved_at > SAVE_EVERY:
                self.writer.commit()
                saved_at = began
            # A large cluster's state takes a while to save, and that must not take most of the time.
            await asyncio.sleep(max(CHECK_EVERY, 10 * (time.monotonic() - began)))

    def _follow_the_clock(self, now: float) -> None:
        if not self.is_loaded:
            self._dependency.works()
            if self._watched_until:
                self._cluster.note_downtime(self._watched_until, now)
            self.is_loaded = True
        self._watched_until = now
        self.writer.advance(now)

    def _update_faults(self) -> None:
        now = time.time()
        freshness = self.freshness(now)
        self.writer.faults = list(filter(None, [freshness.doubt(now)]))
        self.writer.presents[self._settings.cluster].seen_until = freshness.seen_until

    def _save_state(self) -> None:
        self._has_news = False
        alerts = self._saved_alerter or (self._alerter.dump() if self._alerter else b"")
        self.writer.database.save("cluster", _Saved(self._cluster.state, alerts, self._watched_until))
