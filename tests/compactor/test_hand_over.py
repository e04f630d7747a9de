"""A partition moves from one compactor to another, and no change is sent twice."""

import asyncio
import json
import time

from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.stage.worker import Worker
from probewatch.compactor.service import stage
from tests.support.records import batch
from tests.support.waiting import until

NODES = [f"node-{number}" for number in range(8)]


def report(topics, sequence, kind):
    """Every node reports it, so that both partitions have it. Returns once a compactor has announced each."""
    topics.send("transitions", *(batch(sequence, time.time(), kind, node=node) for node in NODES))
    until(lambda: {change["node"] for change in topics.changes(kind)} == set(NODES), f"each {kind}", 90, 0.5)


def announced(topics):
    """With its repeats, whatever their ids."""
    changes = (json.loads(each.value) for each in topics.stored("changes"))
    return sorted((change["node"], change["kind"]) for change in changes if change["pod"])


def once_each(*kinds):
    return sorted((node, kind) for node in NODES for kind in kinds)


class SlowToSave(Producer):
    """A large cluster's snapshot takes seconds, which is longer than another worker needs to begin."""

    async def deliver(self, messages):
        if any(message.topic == "compactor-state" for message in messages):
            await asyncio.sleep(2)
        await super().deliver(messages)


async def test_the_next_compactor_finds_a_snapshot_that_covers_every_change_that_was_sent(topics, services):
    settings = topics.settings.model_copy(update={"tick_interval": 1})
    async with SlowToSave(settings) as producer:
        first = asyncio.create_task(Worker(settings, producer, stage(settings)).run())
        try:
            await asyncio.to_thread(report, topics, 1, "pod_ready")
            second = topics.compactor(services)
            await asyncio.to_thread(until, lambda: "assigned partitions" in second.output(), "a partition to move")
            await asyncio.to_thread(report, topics, 2, "pod_unready")
        finally:
            first.cancel()
            await asyncio.wait([first])
    report(topics, 3, "terminating")
    assert announced(topics) == once_each("pod_ready", "pod_unready", "terminating")
