"""Checks of Kafka and Redis, and of the services as they show there."""

import time
from collections.abc import AsyncIterator

from pydantic import ValidationError

from probewatch.adapters.kafka import dead_letters, topics
from probewatch.adapters.kafka.reader import Reader
from probewatch.adapters.redis_view import redis_options
from probewatch.adapters.settings import Settings
from probewatch.client import AsyncClient
from probewatch.contracts.batches import Tick
from probewatch.contracts.readiness import Snapshot
from probewatch.doctor.finding import MAX_SKEW, Finding, some


async def kafka(settings: Settings, nodes: set[str] | None) -> AsyncIterator[Finding]:
    faults = [outcome for outcome in await topics.apply(settings, create=False) if outcome.status != "ok"]
    for fault in faults:
        yield Finding(
            "fail", "topics", f"{fault.topic} is {fault.status}.", fault.problem or "Run `probewatch topics apply`."
        )
    if faults:
        return
    yield Finding("ok", "topics", "All are as topics/ describes them.")
    yield await _compactor(settings)
    async for finding in _agents(settings, nodes):
        yield finding
    letters = [letter.reason async for letter in dead_letters.waiting(settings)]
    if letters:
        remedy = "See `probewatch dead-letters list`, mend the cause, then redrive."
        yield Finding("warn", "dead letters", f"{len(letters)} are waiting. The last: {letters[-1]}.", remedy)


async def _compactor(settings: Settings) -> Finding:
    async with Reader(settings, "transitions") as reader:
        starts, tick = await reader.offsets_at(time.time() - 6 * settings.tick_interval), Tick().encode()
        ticking = {
            r.partition
            async for records in reader.read(starts, await reader.ends())
            for r in records
            if r.value == tick
        }
    if idle := len(reader.partitions) - len(ticking):
        return Finding("fail", "compactor", f"{idle} partitions have no worker.", "Start `probewatch compactor`.")
    return Finding("ok", "compactor", "Every partition has a worker.")


async def _agents(settings: Settings, nodes: set[str] | None) -> AsyncIterator[Finding]:
    ahead: dict[str, float] = {}
    async with Reader(settings, "readiness") as reader:
        starts = await reader.offsets_at(time.time() - settings.cluster_lease)
        async for records in reader.read(starts, await reader.ends()):
            for record in records:
                try:
                    snapshot = Snapshot.model_validate_json(record.value or b"")
                except ValidationError:
                    continue  # `view` sends it to dead letters
                if snapshot.cluster == settings.cluster:
                    ahead[snapshot.node] = snapshot.sent - record.time
    silent = list((nodes or set(filter(None, [settings.node]))) - ahead.keys())
    if silent or not ahead:
        detail = f"No agent reports from {some(silent) or f'cluster {settings.cluster}'}."
        yield Finding("fail", "agents", detail, "Look at the agent's pod and its log there, and check --cluster.")
    else:
        yield Finding(
            "ok", "agents", f"{len(ahead)} report" + ("." if nodes else "; the Nodes could not be listed to compare.")
        )
    if skewed := [f"{node} ({seconds:+.0f} s)" for node, seconds in ahead.items() if abs(seconds) > MAX_SKEW]:
        yield Finding("fail", "node clocks", f"These differ from the broker's: {some(skewed)}.", "Run NTP on them.")
    elif ahead:
        yield Finding("ok", "node clocks", "They agree with the broker's.")


async def redis(settings: Settings) -> AsyncIterator[Finding]:
    async with AsyncClient(settings.redis or "", settings.cluster, **redis_options(settings)) as client:
        answers = await client.node(settings.node or "")
    if not settings.node:
        yield Finding("ok", "redis", "It answers. Give --node to check that node's view.")
    elif answers is None:
        yield Finding(
            "fail", "redis", f"It has no view of {settings.node}.", "Start the agent (or `view`) with this --redis."
        )
    elif unknown := [answer for answer in answers if answer.state == "unknown"]:
        yield Finding("warn", "redis", f"{len(unknown)} pods are unknown: {unknown[0].reason}.", "Mend that source.")
    else:
        yield Finding("ok", "redis", f"It has an answer for each of {len(answers)} pods.")
