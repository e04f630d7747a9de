"""Follows `states` for the present, and `changes`, `summaries` and `incidents` for the history.

Rows are committed with the places that they have reached.
"""

import asyncio
import time
from functools import partial
from itertools import chain

from msgspec import Struct

from probewatch.adapters.kafka.follower import ASK_EVERY, Follower, Place
from probewatch.adapters.kafka.outputs import decode_or_skip
from probewatch.adapters.kafka.reader import Stored
from probewatch.adapters.kafka.states import LATE_AFTER, StateReader
from probewatch.contracts.states import Update
from probewatch.core.availability.units import milliseconds
from probewatch.core.problems.freshness import clock_time
from probewatch.history.database import Database
from probewatch.history.retention import Retention
from probewatch.history.stored_changes import decode_quickly
from probewatch.history.timelines import reports
from probewatch.history.writer import HistoryWriter
from probewatch.queries.from_kafka import SOURCE, decode_incident, is_correlator_running
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.settings import Settings

TOPICS = ("changes", "summaries", "incidents")
COMMIT_EVERY = 1.0
CHECK_CORRELATOR_EVERY = 10.0
# Large commits take in more records a second, but a question must wait until one ends.
MOST_UNCOMMITTED = 4000
MOST_UNCOMMITTED_WHILE_ASKED = 500
ASKED_FOR = 1.0
RECORDS_AT_ONCE = 100
TURNS_PER_PAUSE = 10  # A request on a new connection needs about six turns of the event loop.
PAUSE_EVERY = 0.04  # More often, and one busy reader would leave the input too little time.
LONG_BACKLOG = 10_000
NO_CORRELATOR = "No correlator is running, so incidents are neither begun nor ended."


class _PositionOf0_2(Struct):  # noqa: N801
    offset: int
    latest_time: float | None = None


class _Progress(Struct):
    """It is saved, so a new field needs a default. The keys are topics."""

    places: dict[str, Place] = {}
    known_until: dict[str, float] = {}  # Every record of the topic that was written before this has been read.
    lost_at: float | None = None
    positions: dict[str, dict[int, _PositionOf0_2]] = {}

    def __post_init__(self) -> None:
        for topic, positions in self.positions.items():
            offsets = {partition: each.offset for partition, each in positions.items()}
            times = {partition: each.latest_time for partition, each in positions.items() if each.latest_time}
            self.places[topic] = Place(offsets, times)
        self.positions = {}


def fed_by(settings: Settings) -> str:
    clusters = f" for {', '.join(sorted(settings.clusters))}" if settings.clusters else ""
    return f"the topics {settings.topic('*')}{clusters}"


class KafkaInput:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._progress = database.load("kafka", _Progress) or _Progress()
        retention = Retention(database, settings.history_days, settings.history_bytes)
        self.writer = HistoryWriter(database, retention, SOURCE, None)
        self.writer.save_input = self._save_progress
        self.writer.refresh = self._refresh
        self._clusters = set(settings.clusters)
        self._uncommitted = 0
        self._committed_at = 0.0
        self._pausing = asyncio.Lock()
        self._pause_at = 0.0
        held = chain.from_iterable(each.health.keys(each.cluster) for each in self.writer.presents.values())
        self._states = StateReader(settings, self._update, self._is_wanted, held=held)
        self._followers = {topic: self._follower_of(topic) for topic in TOPICS}
        self._followers["changes"].on_loss = self._note_loss
        if read_until := self._progress.known_until.get("changes"):
            reports.mark_controllers_unread(database, read_until)
        self._advance()

    def _follower_of(self, topic: str) -> Follower:
        dependency = Dependency("kafka" if topic == "changes" else f"kafka_{topic}")
        receive = partial(self._receive, topic)
        follower = Follower(self._settings, topic, receive, records_at_once=RECORDS_AT_ONCE, dependency=dependency)
        follower.place = self._progress.places.setdefault(topic, Place())
        follower.known_until = self._progress.known_until.get(topic, 0)
        return follower

    async def run(self) -> None:
        following = (follower.run() for follower in self._followers.values())
        await together(self._states.run(), *following, self._keep_committing(), self._keep_checking())

    def _is_wanted(self, cluster: str) -> bool:
        return not self._clusters or cluster in self._clusters

    def _note_loss(self, partition: int) -> None:
        self._progress.lost_at = time.time()
        if read_until := self._followers["changes"].known_until:
            reports.add_blindness(self.writer.database, milliseconds(read_until), milliseconds(time.time()))

    async def _let_requests_pass(self) -> None:
        """The topics take turns, since otherwise one's records would fill the pause of another."""
        async with self._pausing:
            if time.monotonic() < self._pause_at:
                return
            for _ in range(TURNS_PER_PAUSE):
                await asyncio.sleep(0)
            self._pause_at = time.monotonic() + PAUSE_EVERY
            # A commit counts towards the time until the next pause, so that no request waits for both.
            is_asked = time.monotonic() - self.writer.asked_at < ASKED_FOR
            if self._uncommitted >= (MOST_UNCOMMITTED_WHILE_ASKED if is_asked else MOST_UNCOMMITTED):
                self.writer.commit()

    async def _update(self, updates: list[Update]) -> None:
        await self._let_requests_pass()
        for update in updates:
            self.writer.update(update)

    async def _receive(self, topic: str, records: list[Stored]) -> None:
        """Nothing may be committed between these rows and the move of their place, which follows at once."""
        await self._let_requests_pass()
        while not self.writer.has_room:  # noqa: ASYNC110 - the records wait in Kafka
            await asyncio.sleep(ASK_EVERY)
        for stored in records:
            self._add(topic, stored)
        self._uncommitted += len(records)

    def _add(self, topic: str, stored: Stored) -> None:
        if topic == "changes" and (quick := decode_quickly(stored.value or b"")):
            if self._is_wanted(quick.change.cluster):
                self.writer.add_change(*quick)
            return
        record = decode_incident(stored) if topic == "incidents" else decode_or_skip(stored)
        if record and self._is_wanted(record.cluster):
            self.writer.add(record)

    def _advance(self) -> None:
        changes = self._followers["changes"]
        read_until = min(changes.place.latest_times.values(), default=0)
        self.writer.advance(max(changes.known_until, read_until) or time.time(), self._states.folded_until)
        self._refresh()

    def _refresh(self) -> None:
        writer = self.writer
        now = time.time()
        for cluster, present in writer.presents.items():
            freshness = self._states.freshness(cluster, now)
            present.assessment.faults = list(filter(None, [freshness.doubt(now)]))
            present.seen_until = freshness.seen_until
        # A reader that has no states knows of no cluster, and must still say why.
        is_without_states = not (writer.presents or self._states.is_loaded.is_set())
        writer.faults = [self._states.freshness("", now).doubt(now) or ""] if is_without_states else []
        writer.history_faults = list(filter(None, [self._why_late(now)]))
        writer.is_catching_up = sum(each.unread for each in self._followers.values()) > LONG_BACKLOG
        writer.lost_before = self._progress.lost_at

    def _why_late(self, now: float) -> str | None:
        followers = self._followers.values()
        known_until = min(each.known_until for each in followers)
        if now - known_until <= LATE_AFTER:
            return None
        since = f" since {clock_time(known_until)}" if known_until else ""
        if trouble := next((each.dependency.trouble for each in followers if each.dependency.trouble), None):
            return f"Nothing has been read{since}: {trouble}"
        if unread := sum(each.unread for each in followers):
            return f"It is catching up with Kafka, and has {unread:,} records to go."
        return f"Kafka has not answered{since}."

    def _save_progress(self) -> None:
        self._uncommitted = 0
        self._committed_at = time.monotonic()
        self._progress.known_until = {topic: each.known_until for topic, each in self._followers.items()}
        self.writer.database.save("kafka", self._progress)

    async def _keep_committing(self) -> None:
        while True:
            committed_at = self._committed_at
            await asyncio.sleep(COMMIT_EVERY)
            self._advance()
            has_news = self._uncommitted or self.writer.database.sql.in_transaction
            if has_news and self._committed_at == committed_at:  # Otherwise a backlog is making its own commits.
                self.writer.commit()

    async def _keep_checking(self) -> None:
        """The topic of incidents is quiet both when all is well and when nothing writes to it."""
        while True:
            if not self._states.trouble:
                self.writer.incident_faults = [] if await is_correlator_running(self._settings) else [NO_CORRELATOR]
            await asyncio.sleep(CHECK_CORRELATOR_EVERY)
