"""Assesses a cluster from Kafka. The present is the topic `states`, and the evidence for advice is in the history."""

import asyncio
import time
from collections.abc import Callable

from pydantic import ValidationError

from probewatch.adapters.kafka.follower import Follower
from probewatch.adapters.kafka.outputs import RecentIds, decoded, skip
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.kafka.stage.ticks import partitions_without_worker
from probewatch.adapters.kafka.states import StateReader
from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change
from probewatch.contracts.states import PodRecord, Update, WorkloadRecord
from probewatch.core.assessment import Assessment, evidence_since
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.problems.retelling import Retelling
from probewatch.errors import ProbewatchError
from probewatch.queries.kafka_history import CLOCK_SLACK
from probewatch.runtime.service import together
from probewatch.settings import Settings

SOURCE = "Kafka"
REPORT_EVERY = 2.0
NO_CORRELATOR = "No correlator is running, so they were worked out from the topic of changes."


def _new_assessment(settings: Settings, advice_since: float | None = None) -> Assessment:
    return Assessment(CorrelationState(settings.cluster), SOURCE, advice_since)


def _reader_for(settings: Settings, assessment: Assessment, namespace: str | None) -> StateReader:
    async def apply(updates: list[Update]) -> None:
        for update in updates:
            record = update.record
            is_elsewhere = isinstance(record, PodRecord | WorkloadRecord) and namespace not in (None, record.namespace)
            if not is_elsewhere:
                assessment.health.update(update)

    return StateReader(settings, apply, settings.cluster.__eq__)


async def assess_kafka(settings: Settings, namespace: str | None, advice_since: float | None) -> Assessment:
    assessment = _new_assessment(settings, advice_since)
    if advice_since is not None:
        await _add_evidence(settings, assessment, namespace, evidence_since(advice_since, time.time()))
    reader = _reader_for(settings, assessment, namespace)
    asked_at = time.time()  # The answer is about the time of the question, however long the reading takes.
    await reader.read_once()
    assessment.note_freshness(reader.freshness(settings.cluster, asked_at), asked_at)
    return assessment


async def _add_evidence(settings: Settings, assessment: Assessment, namespace: str | None, since: float) -> None:
    of_cluster = f"{settings.cluster}/".encode()
    prefixes = (of_cluster + f"{namespace}/".encode(), of_cluster + b"/") if namespace else (of_cluster,)
    recent = RecentIds()

    def is_wanted(record: Stored) -> bool:
        """One finding rests on whether other workloads failed too, whatever their namespace."""
        key = record.key or b""
        return key.startswith(prefixes) or (key.startswith(of_cluster) and b'"kind":"failed"' in (record.value or b""))

    async def add(records: list[Stored]) -> None:
        for record in decoded(filter(is_wanted, records), recent):
            assessment.add_evidence(record)

    for topic in ("changes", "summaries"):
        await Follower(settings, topic, add, since=since - CLOCK_SLACK, in_order=True).read_to_the_end()


async def follow_status(settings: Settings, namespace: str | None, report: Callable[[Assessment], None]) -> None:
    assessment = _new_assessment(settings)
    reader = _reader_for(settings, assessment, namespace)

    async def keep_reporting() -> None:
        while True:
            if reader.has_read_all or reader.trouble:
                assessment.note_freshness(reader.freshness(settings.cluster, time.time()), time.time())
                report(assessment)
            await asyncio.sleep(REPORT_EVERY if reader.has_read_all else 0.1)

    async with Reader(settings, "states"):  # A wrong address fails here, and a later outage is shown and waited out.
        pass
    await together(reader.run(), keep_reporting())


async def read_incidents(settings: Settings) -> Assessment:
    assessment = await assess_kafka(settings, None, None)
    if await is_correlator_running(settings):
        await _add_written_incidents(settings, assessment)
        return assessment
    assessment.limits.append(NO_CORRELATOR)
    for incident in (await _correlate_the_past(settings, assessment)).incidents(since=0):
        assessment.add_incident(incident)
    return assessment


async def is_correlator_running(settings: Settings) -> bool:
    try:
        return not await partitions_without_worker(settings, "cluster-changes")
    except ProbewatchError:
        return False


async def _add_written_incidents(settings: Settings, assessment: Assessment) -> None:
    async def add(records: list[Stored]) -> None:
        for incident in filter(None, map(decode_incident, records)):
            if incident.cluster == settings.cluster:
                assessment.add_incident(incident)

    await Follower(settings, "incidents", add).read_to_the_end()


def decode_incident(stored: Stored) -> Incident | None:
    try:
        return Incident.model_validate_json(stored.value or b"")
    except ValidationError as error:
        skip(stored, error)
        return None


async def _correlate_the_past(settings: Settings, present: Assessment) -> Assessment:
    """The changes lead up to the states, which have the last word. So a lost recovery leaves no incident open."""
    past = _new_assessment(settings)
    retelling = Retelling()
    recent = RecentIds()

    async def add(records: list[Stored]) -> None:
        for record in records:
            for change in decoded([record], recent):
                if isinstance(change, Change) and change.cluster == settings.cluster and not change.replayed:
                    past.advance(min(record.time, time.time()))
                    past.health.update(retelling.apply(change))

    async def apply(updates: list[Update]) -> None:
        for update in updates:
            past.health.update(update)

    await Follower(settings, "changes", add, in_order=True).read_to_the_end()
    await StateReader(settings, apply, settings.cluster.__eq__, held=past.health.keys(settings.cluster)).read_once()
    past.advance(present.now)
    past.review()
    return past
