"""Runs the whole pipeline on a cluster's API server, with the alerter, and needs no other server.

The history is the only copy here. So the pipeline's state and the alerter's are committed with the rows, and after a
crash all three go on from the same moment.
"""

import asyncio
import time

from msgspec import Struct

from probewatch.adapters.kafka.changes import ChangeHandler, Outage
from probewatch.alerter import service as alerter
from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change, Output
from probewatch.embedded.assessing import API_SOURCE
from probewatch.embedded.live import follow
from probewatch.embedded.watch import Pipeline, PipelineState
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
        self._pipeline = Pipeline(settings, namespace, self._add, saved.pipeline if saved else None)
        self._saved_alerter, self.known_until = (saved.alerter, saved.watched_until) if saved else (b"", 0.0)
        self.known_until = min(self.known_until, time.time())  # The last run's clock may have been ahead.
        self._watched_until = self.known_until
        assessment = self._pipeline.assessment
        assessment.limits = [LIMIT]
        assessment.now = self.known_until or time.time()
        retention = Retention(database, settings.history_days, settings.history_bytes)
        self.writer = HistoryWriter(database, retention, API_SOURCE, assessment)
        self.writer.save_input = self._save_state
        self.writer.advance(assessment.now)
        self.caught_up = asyncio.Event()
        self.last_outage: Outage | None = None
        self._alerter: ChangeHandler | None = None
        self._dependency = Dependency("api_server")
        self._has_news = False
        self._update_faults()

    async def run_with_alerter(self) -> None:
        def feed_for(handler: ChangeHandler) -> alerter.Feed:
            self._alerter = handler
            return self

        await alerter.run_on(self._settings, feed_for, self._namespace)

    async def run(self) -> None:
        if self._alerter and self._saved_alerter:
            self._alerter.restore(self._saved_alerter)
        self._saved_alerter = b""
        await together(self._dependency.retry(self._follow), self._keep_time())

    async def save(self) -> None:
        self.writer.commit()

    async def _follow(self) -> None:
        await follow(self._settings, self._namespace, open_log(self._settings), self._pipeline)

    def _add(self, record: Output | Incident) -> None:
        self.writer.add(record)
        self._has_news = True
        if self._alerter and isinstance(record, Change):
            now = time.time()
            self._alerter.apply(record, now, now)

    async def _keep_time(self) -> None:
        saved_at = 0.0
        while True:
            began = time.monotonic()
            now = time.time()
            if self._pipeline.has_listed:
                self._follow_the_clock(now)
            self._update_faults()
            if self._has_news or began - saved_at > SAVE_EVERY:
                self.writer.commit()
                saved_at = began
            # A large cluster's state takes a while to save, and that must not take most of the time.
            await asyncio.sleep(max(CHECK_EVERY, 10 * (time.monotonic() - began)))

    def _follow_the_clock(self, now: float) -> None:
        if not self.caught_up.is_set():
            self._dependency.works()
            if self._watched_until:
                self._pipeline.note_downtime(self._watched_until, now)
            self.caught_up.set()
        self._watched_until = now
        self.writer.advance(now)
        # No alert's wait runs out while the API server is away, as the recovery could not be seen.
        if not self._pipeline.assessment.faults:
            if self.known_until and now - self.known_until > SAVE_EVERY:
                self.last_outage = Outage(now - self.known_until, now)
            self.known_until = now

    def _update_faults(self) -> None:
        self.writer.faults = []
        if not self.caught_up.is_set():
            self.writer.faults.append(f"The pods have not been listed yet. {self._dependency.trouble or ''}".strip())

    def _save_state(self) -> None:
        self._has_news = False
        alerts = self._saved_alerter or (self._alerter.dump() if self._alerter else b"")
        self.writer.database.save("cluster", _Saved(self._pipeline.state, alerts, self._watched_until))
