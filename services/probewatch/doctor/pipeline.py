"""Checks of Kafka and Redis, and of the services as they show there."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import NamedTuple

from pydantic import ValidationError

from probewatch.adapters.kafka import dead_letters, topics
from probewatch.adapters.kafka.connection import missing_topics_remedy
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.kafka.stage.ticks import partitions_without_worker
from probewatch.adapters.redis.view import redis_options
from probewatch.client import AsyncClient
from probewatch.contracts.readiness import SNAPSHOTS_PER_LEASE, Snapshot
from probewatch.contracts.status import Status
from probewatch.doctor.finding import MAX_SKEW, Finding, some
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.settings.names import helm_release, named

LATENESS = 5.0


class Report(NamedTuple):
    status: Status | None
    clock_ahead: float


async def kafka(settings: Settings) -> AsyncIterator[Finding]:
    faults = [outcome for outcome in await topics.apply(settings, create=False) if outcome.status != "ok"]
    for fault in faults:
        yield Finding("fail", "topics", f"{fault.topic} is {fault.status}.", fault.problem or missing_topics_remedy())
    if faults:
        return
    yield Finding("ok", "topics", "All are as topics/ describes them.")
    yield await _compactor(settings)
    yield await _correlator(settings)
    letters = [letter.reason async for letter in dead_letters.waiting(settings)]
    if letters:
        remedy = "See `probewatch dead-letters list`, fix the cause, then `redrive` or `resend`."
        yield Finding("warn", "dead letters", f"{len(letters)} are waiting. The last: {letters[-1]}.", remedy)


async def _compactor(settings: Settings) -> Finding:
    if idle := await partitions_without_worker(settings, "transitions"):
        return Finding("fail", "compactor", f"{idle} partitions have no worker.", _how_to_start("compactor"))
    return Finding("ok", "compactor", "Every partition has a worker.")


async def _correlator(settings: Settings) -> Finding:
    if idle := await partitions_without_worker(settings, "cluster-changes"):
        detail = f"{idle} partitions have no worker, so their clusters' incidents are not written. Alerts still work."
        return Finding("warn", "correlator", detail, _how_to_start("correlator"))
    return Finding("ok", "correlator", "Every partition has a worker.")


def _how_to_start(stage: str) -> str:
    if helm_release():
        return f"Check the Helm value {stage}.enabled, and the {stage}s' logs."
    return f"Start `probewatch {stage}`."


async def listen_to_agents(settings: Settings, awaited: set[str]) -> dict[str, Report]:
    """A report from before now may be a dead node's last, so this waits for the next of each awaited node."""
    began = time.monotonic()
    reports = dict[str, Report]()
    async with Reader(settings, "readiness") as reader:
        starts = await reader.offsets_at(time.time() - settings.cluster_lease)
        ends = await reader.ends()
        async for records in reader.read(starts, ends):
            reports |= _reports(records, settings.cluster)
        unheard = set(awaited)
        async with aclosing(reader.read(ends)) as new_records:
            while unheard and time.monotonic() - began < settings.cluster_lease / SNAPSHOTS_PER_LEASE + LATENESS:
                new = _reports(await anext(new_records), settings.cluster)
                reports |= new
                unheard -= new.keys()
    return {node: report for node, report in reports.items() if node not in unheard}


def _reports(records: list[Stored], cluster: str) -> dict[str, Report]:
    reports = {}
    for record in records:
        with suppress(ValidationError):  # `view` sends it to dead letters.
            snapshot = Snapshot.model_validate_json(record.value or b"")
            if snapshot.cluster == cluster:
                reports[snapshot.node] = Report(snapshot.status, snapshot.sent - record.time)
    return reports


def judge_clocks(reports: dict[str, Report]) -> Finding:
    skewed = {node: report.clock_ahead for node, report in reports.items() if abs(report.clock_ahead) > MAX_SKEW}
    if not skewed:
        return Finding("ok", "node clocks", "They agree with the broker's.")
    differences = some(f"{node} ({seconds:+.0f} s)" for node, seconds in skewed.items())
    detail = f"These differ from the broker's: {differences}."
    return Finding("fail", "node clocks", detail, "Run NTP on them.", tuple(sorted(skewed)))


async def redis(settings: Settings) -> AsyncIterator[Finding]:
    try:
        client = AsyncClient(settings.redis or "", settings.cluster, **redis_options(settings))
    except ValueError as error:
        raise ProbewatchError(f"bad {named('redis')}: {error}") from error
    async with client:
        answers = await client.node(settings.node or "")
    if not settings.node:
        yield Finding("ok", "redis", "It answers.")
    elif answers is None:
        remedy = f"Start the agent (or `view`) with this --redis, and check {named('cluster')}."
        if helm_release():
            remedy = "See the logs of this node's agent and node-redis pods."
        yield Finding("fail", "redis", f"It has no view of {settings.node}.", remedy)
    elif unknown := [answer for answer in answers if answer.state == "unknown"]:
        yield Finding("warn", "redis", f"{len(unknown)} pods are unknown: {unknown[0].reason}.", "Fix that source.")
    else:
        yield Finding("ok", "redis", f"It has an answer for each of {len(answers)} pods.")
