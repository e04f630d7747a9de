"""Follows `changes`, `summaries` and `incidents`. Rows are committed with their offsets."""

import asyncio
import logging
import time
from typing import Literal, get_args

from msgspec import Struct
from pydantic import ValidationError

from probewatch.adapters.kafka.outputs import decode_or_skip, skip
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Output
from probewatch.contracts.times import to_datetime
from probewatch.errors import UnavailableError
from probewatch.history.database import Database
from probewatch.history.retention import Retention
from probewatch.history.writer import HistoryWriter
from probewatch.queries.from_kafka import CHECK_EVERY, SOURCE, faults_by_cluster, is_correlator_running
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.settings.names import named
from probewatch.web.inputs.quick_changes import decode_quickly

log = logging.getLogger("probewatch")
Topic = Literal["changes", "summaries", "incidents"]
ASK_EVERY = 0.5
COMMIT_EVERY = 1.0
MOST_UNCOMMITTED = 2000  # Every request waits for a commit, and its time grows with its records.
LATE_AFTER = 5.0
RECORDS_AT_ONCE = 100  # A request needs several turns of the event loop, so each turn must be short.
NO_CORRELATOR = "No correlator is running, so incidents are neither begun nor ended."


class _Position(Struct):
    offset: int
    latest_time: float | None = None


class _Progress(Struct):
    """It is saved, so a new field needs a default."""

    positions: dict[str, dict[int, _Position]] = {}  # The keys are the topic and the partition.
    known_until: dict[str, float] = {}  # Every record of the topic that was written before this has been read.
    lost_at: float | None = None


def fed_by(settings: Settings) -> str:
    clusters = f" for {', '.join(sorted(settings.clusters))}" if settings.clusters else ""
    return f"the topics {settings.topic('*')}{clusters}"


class KafkaInput:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._progress = database.load("kafka", _Progress) or _Progress()
        self.writer = HistoryWriter(
            database, Retention(database, settings.history_days, settings.history_bytes), SOURCE, None
        )
        self.writer.save_input = self._save_progress
        self._dependency = Dependency("kafka")
        self._clusters = set(settings.clusters)
        self._unread: dict[str, int] = {}
        self._uncommitted = 0
        self._update_clock()

    async def run(self) -> None:
        await together(self._dependency.retry(self._follow), self._keep_committing(), self._keep_checking())

    async def _follow(self) -> None:
        await together(*(self._follow_topic(topic) for topic in get_args(Topic)))

    async def _follow_topic(self, topic: Topic) -> None:
        async with Reader(self._settings, topic) as reader:
            positions = await self._find_place(topic, reader)
            if topic == "changes":
                self._dependency.works()
            await together(self._read(topic, reader, positions), self._follow_the_end(topic, reader, positions))

    async def _find_place(self, topic: Topic, reader: Reader) -> dict[int, _Position]:
        positions = self._progress.positions.setdefault(topic, {})
        for partition, start in (await reader.starts()).items():
            known = positions.setdefault(partition, _Position(start))
            offset = await reader.resume_at(partition, known.offset, known.latest_time)
            if offset < known.offset:
                metrics.DROPPED.labels("replaced_input").inc()
                self._note_loss(topic, f"partition {partition} of {reader.topic} was created anew or cut")
            known.offset = offset
            self._skip_to(topic, known, start)
        return positions

    def _skip_to(self, topic: Topic, position: _Position, start: int) -> None:
        if position.offset < start:
            metrics.DROPPED.labels("expired_input").inc(start - position.offset)
            self._note_loss(topic, f"Kafka deleted some of {self._settings.topic(topic)} before it was read")
            position.offset = start

    def _note_loss(self, topic: Topic, what: str) -> None:
        log.error("%s", what)
        if topic == "changes":
            self._progress.lost_at = time.time()

    async def _read(self, topic: Topic, reader: Reader, positions: dict[int, _Position]) -> None:
        async for records in reader.read({partition: each.offset for partition, each in positions.items()}):
            for count, stored in enumerate(records, 1):
                while not self.writer.has_room:  # noqa: ASYNC110 - the records wait in Kafka
                    await asyncio.sleep(ASK_EVERY)
                position = positions[stored.partition]
                if stored.offset < position.offset:
                    raise UnavailableError(f"the offsets of {reader.topic} have gone backwards")
                if stored.offset > position.offset:
                    self._skip_to(topic, position, (await reader.starts())[stored.partition])
                self._add(topic, stored)
                position.offset = max(position.offset, stored.offset + 1)
                position.latest_time = max(stored.time, position.latest_time or 0)
                self._uncommitted += 1
                if self._uncommitted >= MOST_UNCOMMITTED:
                    self.writer.commit()
                if count % RECORDS_AT_ONCE == 0:
                    await asyncio.sleep(0)

    def _add(self, topic: Topic, stored: Stored) -> None:
        if topic == "changes" and (quick := decode_quickly(stored.value or b"")):
            if not self._clusters or quick.change.cluster in self._clusters:
                self.writer.add_change(*quick)
            return
        record = _decode_incident(stored) if topic == "incidents" else decode_or_skip(stored)
        if record and (not self._clusters or record.cluster in self._clusters):
            self.writer.add(record)

    async def _follow_the_end(self, topic: Topic, reader: Reader, positions: dict[int, _Position]) -> None:
        """A busy topic has always moved on. So an earlier end stays the goal, and its time is known once it is read."""
        goals: list[tuple[float, dict[int, int]]] = []
        while True:
            asked_at = time.time()
            before = {partition: each.offset for partition, each in positions.items()}
            ends = await reader.ends()
            if any(ends[partition] < offset for partition, offset in before.items()):
                raise UnavailableError(f"the offsets of {reader.topic} have gone backwards")
            self._unread[topic] = sum(max(0, end - positions[each].offset) for each, end in ends.items())
            if goals and asked_at - goals[0][0] > LATE_AFTER and all(positions[p].offset == before[p] for p in before):
                for partition, start in (await reader.starts()).items():  # What has been deleted will never come.
                    self._skip_to(topic, positions[partition], start)
            goals = [*goals[:1], (asked_at, ends)]
            while goals and all(positions[each].offset >= end for each, end in goals[0][1].items()):
                self._progress.known_until[topic], _ = goals.pop(0)
            self._update_clock()
            await asyncio.sleep(ASK_EVERY)

    def _update_clock(self) -> None:
        writer = self.writer
        progress = self._progress
        read_until = [each.latest_time or 0 for each in progress.positions.get("changes", {}).values()]
        writer.advance(max(progress.known_until.get("changes", 0), min(read_until, default=0)) or time.time())
        writer.faults = []
        known_until = min(progress.known_until.get(topic, 0) for topic in get_args(Topic))
        if time.time() - known_until > LATE_AFTER:
            writer.faults.append(self._why_late(known_until))
        if progress.lost_at:
            writer.faults.append(
                f"Changes were lost in Kafka before {to_datetime(progress.lost_at):%Y-%m-%d %H:%M} UTC, so some pods "
                f"may be shown as they were before. To read all that is left, start with a new {named('history_file')}."
            )

    def _why_late(self, known_until: float) -> str:
        since = f" since {to_datetime(known_until):%Y-%m-%d %H:%M:%S} UTC" if known_until else ""
        if self._dependency.trouble:
            return f"Nothing has been read{since}: {self._dependency.trouble}"
        if unread := sum(self._unread.values()):
            return f"It is catching up with Kafka, and has {unread:,} records to go."
        return f"Kafka has not answered{since}."

    def _save_progress(self) -> None:
        self._uncommitted = 0
        self.writer.database.save("kafka", self._progress)

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(COMMIT_EVERY)
            self._update_clock()
            if self._uncommitted or self.writer.database.sql.in_transaction:
                self.writer.commit()

    async def _keep_checking(self) -> None:
        """The topics are quiet both when all is well and when nothing writes to them."""
        checked: set[str] = set()
        check_at = 0.0
        while True:
            presents = dict(self.writer.presents)
            if not self._dependency.trouble and (time.monotonic() > check_at or presents.keys() - checked):
                self.writer.incident_faults = [] if await is_correlator_running(self._settings) else [NO_CORRELATOR]
                faults = await faults_by_cluster(self._settings, presents)
                for cluster, own in faults.items():
                    presents[cluster].assessment.faults = own
                checked = set(presents)
                check_at = time.monotonic() + CHECK_EVERY
            await asyncio.sleep(ASK_EVERY)


def _decode_incident(stored: Stored) -> Output | Incident | None:
    try:
        return Incident.model_validate_json(stored.value or b"")
    except ValidationError as error:
        skip(stored, error)
        return None
