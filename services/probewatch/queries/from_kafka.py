"""Assesses a cluster from Kafka.

The present is the correlator's last snapshot, with the changes that have come since. Where there is no snapshot, it
is all that the topic `changes` holds.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import msgpack
from pydantic import ValidationError

from probewatch.adapters.kafka.outputs import RecentIds, decode_or_skip, decoded, skip
from probewatch.adapters.kafka.producer import Producer, partition_of
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.kafka.stage.partition import Checkpoint, snapshots_of
from probewatch.adapters.kafka.stage.ticks import recent_input
from probewatch.contracts.answers import Incident
from probewatch.contracts.bundles import ForwardedChange
from probewatch.contracts.records import Change
from probewatch.contracts.times import to_datetime
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.fold import FoldState, IncidentFold
from probewatch.core.incidents.state import CorrelationState
from probewatch.errors import ProbewatchError, UnavailableError
from probewatch.queries.kafka_history import CLOCK_SLACK
from probewatch.settings import Settings

SOURCE = "Kafka"
LONGEST_SILENCE = 90.0  # An agent, or the collector for it, reports at least once a minute.
READ_EVERY = 2.0
CHECK_EVERY = 30.0


class _Present:
    """With `correlates`, it works out the incidents itself, from the beginning of the topic."""

    def __init__(
        self, settings: Settings, namespace: str | None, state: FoldState, since: float | None, *, correlates: bool
    ) -> None:
        cluster = settings.cluster
        self._settings = settings
        self._fold = IncidentFold(state)
        self._correlates = correlates
        self.assessment = Assessment(state.clusters.get(cluster) or CorrelationState(cluster), SOURCE, since)
        self._cluster_prefix = f"{cluster}/".encode()
        self._prefixes = (f"{cluster}/{namespace}/".encode(), f"{cluster}//".encode()) if namespace else (b"",)
        self._offsets: dict[int, int] = {}
        self._evidence_ids = RecentIds()

    async def find_place(self, reader: Reader) -> None:
        self._offsets = await reader.starts()
        for partition, position in self._fold.state.positions.items():
            if partition in self._offsets:
                offset = await reader.resume_at(partition, position.offset, position.latest_time)
                self._offsets[partition] = max(offset, self._offsets[partition])
        if (since := self.assessment.advice_since) is not None:
            for partition, offset in (await reader.offsets_at(since - CLOCK_SLACK)).items():
                self._offsets[partition] = min(offset, self._offsets[partition])

    async def catch_up(self, reader: Reader) -> None:
        asked_at = time.time()
        ends = await reader.ends()
        async for records in reader.read_in_order(self._offsets, ends):
            for record in filter(self._is_wanted, records):
                self._add(record)
        self._offsets = ends
        self.assessment.now = asked_at

    def _is_wanted(self, record: Stored) -> bool:
        """One finding rests on whether other workloads failed too, whatever their namespace."""
        key = record.key or b""
        if not key.startswith(self._cluster_prefix):
            return False
        return key.startswith(self._prefixes) or b'"kind":"failed"' in (record.value or b"")

    def _add(self, record: Stored) -> None:
        change = decode_or_skip(record)
        assessment = self.assessment
        if not isinstance(change, Change) or change.cluster != assessment.cluster:
            return
        if assessment.advice_since is not None and self._evidence_ids.is_new(change.id):
            assessment.add_evidence(change)
        place = ForwardedChange(partition=record.partition, offset=record.offset, stored_at=record.time, change=change)
        if not change.replayed and self._fold.take_once(place):
            if self._correlates:
                assessment.advance(min(record.time, time.time()))
            assessment.health.apply(change)

    async def add_summaries(self) -> None:
        recent = RecentIds()
        async with Reader(self._settings, "summaries") as reader:
            starts = await reader.offsets_at((self.assessment.advice_since or 0) - CLOCK_SLACK)
            async for records in reader.read(starts, await reader.ends()):
                for summary in decoded(filter(self._is_wanted, records), recent):
                    self.assessment.add_evidence(summary)


async def _load_snapshot(settings: Settings) -> FoldState:
    """The correlator may not be installed, or this user may not read its topics."""
    with suppress(ProbewatchError):
        async with Reader(settings, "cluster-changes") as reader:
            partition = partition_of(settings.cluster.encode(), len(reader.partitions))
        if saved := await snapshots_of(settings, Producer(settings), "correlator-state", partition).load():
            return msgpack.decode(msgpack.decode(saved.content, type=Checkpoint).fold, type=FoldState)
    return FoldState()


async def faults_by_cluster(settings: Settings, clusters: Iterable[str]) -> dict[str, list[str]]:
    """`changes` is quiet both when all is well and when nothing writes to it."""
    try:
        recent = await recent_input(settings, "transitions", LONGEST_SILENCE)
    except ProbewatchError as error:
        return {each: [f"Whether the agents and the compactor are running is not known: {error}"] for each in clusters}
    sending = {key.partition(b"/")[0] for key in recent.keys}
    faults: dict[str, list[str]] = {cluster: [] for cluster in clusters}
    for cluster, own in faults.items():
        if recent.partitions_without_worker:
            own.append(f"No compactor holds {recent.partitions_without_worker} partitions. Run `probewatch doctor`.")
        if cluster.encode() not in sending:
            own.append(
                f"Cluster {cluster} has sent nothing for {LONGEST_SILENCE:.0f}s. Check --cluster, "
                "or run `probewatch doctor`."
            )
    return faults


async def _faults_of_the_pipeline(settings: Settings) -> list[str]:
    return (await faults_by_cluster(settings, [settings.cluster]))[settings.cluster]


async def assess_kafka(settings: Settings, namespace: str | None, advice_since: float | None) -> Assessment:
    async with Reader(settings, "changes") as reader:
        present = _Present(settings, namespace, await _load_snapshot(settings), advice_since, correlates=False)
        await present.find_place(reader)
        await present.catch_up(reader)
    if advice_since is not None:
        await present.add_summaries()
    present.assessment.faults = await _faults_of_the_pipeline(settings)
    return present.assessment


async def follow_status(settings: Settings, namespace: str | None, report: Callable[[Assessment], None]) -> None:
    """A wrong address fails at once, and a later outage is shown and waited out."""
    present: _Present | None = None
    while True:
        try:
            async with Reader(settings, "changes") as reader:
                present = present or _Present(
                    settings, namespace, await _load_snapshot(settings), None, correlates=False
                )
                await present.find_place(reader)
                await _keep_reporting(settings, present, reader, report)
        except UnavailableError as error:
            if present is None:
                raise
            as_of = to_datetime(present.assessment.now)
            present.assessment.faults = [f"Nothing has been read since {as_of:%H:%M:%S} UTC: {error}"]
            report(present.assessment)
            await asyncio.sleep(READ_EVERY)


async def _keep_reporting(
    settings: Settings, present: _Present, reader: Reader, report: Callable[[Assessment], None]
) -> None:
    while True:
        present.assessment.faults = await _faults_of_the_pipeline(settings)
        for _ in range(round(CHECK_EVERY / READ_EVERY)):
            await present.catch_up(reader)
            report(present.assessment)
            await asyncio.sleep(READ_EVERY)


async def read_incidents(settings: Settings) -> Assessment:
    async with Reader(settings, "changes") as reader:
        if await is_correlator_running(settings):
            assessment = await _written_incidents(settings)
        else:
            present = _Present(settings, None, FoldState(), None, correlates=True)
            await present.find_place(reader)
            await present.catch_up(reader)
            assessment = present.assessment
            assessment.review()
            assessment.limits.append("No correlator is running, so they were worked out from the topic of changes.")
    assessment.faults = await _faults_of_the_pipeline(settings)
    return assessment


async def is_correlator_running(settings: Settings) -> bool:
    try:
        return not (await recent_input(settings, "cluster-changes")).partitions_without_worker
    except ProbewatchError:
        return False


async def _written_incidents(settings: Settings) -> Assessment:
    assessment = Assessment(CorrelationState(settings.cluster), SOURCE, None)
    assessment.now = time.time()
    async with Reader(settings, "incidents") as reader:
        async for records in reader.read(await reader.starts(), await reader.ends()):
            for record in records:
                try:
                    incident = Incident.model_validate_json(record.value or b"")
                except ValidationError as error:
                    skip(record, error)
                    continue
                if incident.cluster == settings.cluster:
                    assessment.add_incident(incident)
    return assessment
