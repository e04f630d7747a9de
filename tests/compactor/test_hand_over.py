"""A partition moves from one compactor to another, which may be of another release, and no change is sent twice."""

import asyncio
import json
import time

from prometheus_client import REGISTRY

from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.stage.worker import Worker
from probewatch.compactor.service import stage
from tests.servers.images import release_checkout
from tests.support.records import batch
from tests.support.topics import Topics
from tests.support.waiting import until

NODES = [f"node-{number}" for number in range(8)]


def old_compactor(topics, services):
    return topics.compactor(services, env={"PYTHONPATH": release_checkout("0.1.0") / "services"})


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


async def test_a_rollback_in_which_both_releases_run_repeats_nothing(topics, services):
    """0.1.0 has no way to recognise this release's changes, so it must find a snapshot that covers all of them."""
    settings = topics.settings.model_copy(update={"group_prefix": topics.settings.topic_prefix, "tick_interval": 1})
    async with SlowToSave(settings) as producer:
        new = asyncio.create_task(Worker(settings, producer, stage(settings)).run())
        try:
            await asyncio.to_thread(report, topics, 1, "pod_ready")
            old = old_compactor(topics, services)
            await asyncio.to_thread(until, lambda: "assigned partitions" in old.output(), "0.1.0 to take a partition")
            await asyncio.to_thread(report, topics, 2, "pod_unready")
        finally:
            new.cancel()
            await asyncio.wait([new])
    report(topics, 3, "terminating")
    assert announced(topics) == once_each("pod_ready", "pod_unready", "terminating")


def test_an_upgrade_repeats_nothing_that_the_old_release_had_sent_and_not_saved(topics, services):
    old = old_compactor(topics, services)
    report(topics, 1, "pod_ready")
    assert old.terminate() == 0
    old = old_compactor(topics, services)
    report(topics, 2, "pod_unready")
    old.kill()
    topics.send("transitions", *(batch(3, time.time(), "pod_ready", node=node) for node in NODES))
    topics.compactor(services)
    report(topics, 4, "terminating")
    assert announced(topics) == once_each("pod_ready", "pod_unready", "pod_ready", "terminating")


async def test_a_first_start_on_a_backlog_does_not_read_its_own_changes(kafka, monkeypatch):
    """Each partition did, to recognise those of 0.1.0, and that doubled the CPU time and the memory."""

    def changes_read():
        return REGISTRY.get_sample_value("probewatch_consumed_records_total", {"topic": "changes"}) or 0

    monkeypatch.setattr("probewatch.adapters.kafka.stage.worker.MAX_QUEUED", 1)  # So a round has few partitions' input.
    topics = await asyncio.to_thread(Topics, kafka, 8)
    backlog = [batch(1, time.time(), "pod_ready", node=node) for node in NODES]
    await asyncio.to_thread(topics.send, "transitions", *backlog)
    settings = topics.settings.model_copy(update={"group_prefix": topics.settings.topic_prefix})
    before = changes_read()
    delivered = []

    class Counting(Producer):
        async def deliver(self, messages):
            await super().deliver(messages)
            delivered.extend(message for message in messages if b'"pod_ready"' in message.value)

    async with Counting(settings) as producer:
        worker = asyncio.create_task(Worker(settings, producer, stage(settings)).run())
        try:
            await asyncio.to_thread(until, lambda: len(delivered) >= len(NODES), "every change", 90)
        finally:
            worker.cancel()
            await asyncio.wait([worker])
    assert changes_read() == before
