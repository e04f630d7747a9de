"""The compactor on a real broker."""

import asyncio
import json
import time
from unittest.mock import AsyncMock

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.stage.partition import Partition
from probewatch.adapters.kafka.stage.stream import consume
from probewatch.adapters.kafka.stage.worker import Worker
from probewatch.adapters.kafka.topics import admin_client
from probewatch.compactor.service import stage
from probewatch.contracts.batches import MAX_BATCH_BYTES
from probewatch.embedded import demo
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from tests.support.commands import DEMO, assert_one_line_error, printed, probewatch
from tests.support.records import batch, event
from tests.support.topics import Topics, finish
from tests.support.waiting import until


def test_a_recording_through_kafka_gives_the_embedded_records_even_when_sent_twice(topics, services):
    embedded = {record.id: json.loads(record.encode()) for record in demo.records(Settings())}
    for _ in range(2):
        assert printed("replay", DEMO, **topics.options) == []
    topics.send("transitions", batch(1, time.time(), "pod_ready", node="lab-node"))
    topics.compactor(services)
    topics.wait_for(pod="web")
    until(lambda: topics.records("summaries"), "the summaries")
    records = topics.records("changes") + topics.records("summaries")
    assert {record["id"]: record for record in records if record["pod"] != "web"} == embedded


def test_a_stop_while_outputs_are_on_their_way_still_saves_the_state(kafka):
    topics = Topics(kafka, partitions=1)
    settings = topics.settings
    topics.send("transitions", batch(1, time.time(), "pod_ready"))

    async def offset_saved_by_a_stop():
        has_outputs = asyncio.Event()
        is_stopping = asyncio.Event()

        class HeldProducer(Producer):
            async def deliver(self, messages):
                if any(message.topic == "changes" for message in messages):
                    has_outputs.set()
                    await is_stopping.wait()
                await super().deliver(messages)

        async with HeldProducer(settings) as producer:
            running = asyncio.create_task(Worker(settings, producer, stage(settings)).run())
            await asyncio.wait_for(has_outputs.wait(), 90)
            running.cancel()
            is_stopping.set()
            with pytest.raises(asyncio.CancelledError):
                await running
            partition = Partition(settings, producer, stage(settings), 0)
            await partition.load()
            return partition.checkpoint.offset

    assert finish(offset_saved_by_a_stop()) >= 1
    assert len(topics.changes("pod_ready")) == 1


def test_bad_records_go_to_dead_letters_and_block_nothing(kafka, services):
    topics = Topics(kafka, partitions=1)
    now = time.time()
    newer = json.loads(batch(1, now, "a_kind_from_the_future").encode()) | {"a_new_field": 1}
    bad = [
        b"\xff not json",
        b'{"schema": "batch.v2"}',
        b" " * (MAX_BATCH_BYTES + 1),
        batch(2, now, "gone", pods={"uid-web": {"namespace": "n", "name": "p"}})
        .encode()
        .replace(b'"uid-web":', b'"other":'),
    ]
    topics.send("transitions", *bad, json.dumps(newer).encode())
    topics.compactor(services)
    topics.wait_for("a_kind_from_the_future")
    letters = until(lambda: printed("dead-letters", "list", **topics.options))
    for letter, phrase in zip(letters, ("Invalid JSON", "batch.v2", "more than the limit", "not named"), strict=True):
        assert phrase in letter["reason"]

    assert len(printed("dead-letters", "redrive", **topics.options)) == 4
    assert [record.value for record in topics.stored("transitions") if record.value in bad] == bad * 2
    again = until(lambda: len(found := printed("dead-letters", "list", **topics.options)) == 4 and found)
    assert not {letter["id"] for letter in letters} & {letter["id"] for letter in again}


def stop_after_a_snapshot(topics, worker):
    """A worker that is stopped in the middle of a fold saves nothing more."""
    before = len(topics.stored("compactor-state"))
    until(lambda: len(topics.stored("compactor-state")) > before, "a snapshot")
    assert worker.terminate() == 0


def test_retention_passing_the_checkpoint_gives_a_gap(kafka, services):
    topics = Topics(kafka, partitions=1)
    worker = topics.compactor(services, snapshot_interval=0.5)
    topics.send("transitions", batch(1, time.time(), "pod_ready"))
    topics.wait_for("pod_ready")
    stop_after_a_snapshot(topics, worker)
    topics.send("transitions", batch(2, time.time(), "pod_unready"), batch(3, time.time(), "terminating"))

    async def expire(before):
        async with admin_client(topics.settings) as admin:
            await admin.delete_records(
                {TopicPartition(topics.settings.topic("transitions"), 0): RecordsToDelete(before)}
            )

    finish(expire(topics.stored("transitions")[-1].offset))
    topics.compactor(services)
    topics.wait_for("terminating")
    assert [(change["kind"], change["cause"]) for change in topics.changes()] == [
        ("pod_ready", None),
        ("gap", "retention"),
        ("terminating", None),
    ]


@pytest.mark.parametrize("is_running", [True, False], ids=["while it runs", "while it is down"])
def test_a_topic_that_is_created_anew_gives_a_gap_and_is_read_from_its_start(kafka, services, is_running):
    topics = Topics(kafka, partitions=1)
    worker = topics.compactor(services, snapshot_interval=0.5)
    topics.send("transitions", *(batch(number, time.time()) for number in range(1, 200)))
    topics.send("transitions", batch(200, time.time(), "pod_ready"))
    topics.wait_for("pod_ready")
    if not is_running:
        stop_after_a_snapshot(topics, worker)
    topics.recreate("transitions")
    topics.send("transitions", batch(201, time.time(), "pod_unready"))
    if not is_running:  # The new topic then reaches beyond the old offset, so offsets alone show nothing.
        topics.send("transitions", *(batch(number, time.time()) for number in range(202, 600)))
        topics.compactor(services)
    topics.wait_for("pod_unready")
    topics.send("transitions", batch(600, time.time(), "terminating"))
    topics.wait_for("terminating")
    told = [(change["kind"], change["cause"]) for change in topics.changes("gap", "pod_unready")]
    assert told == [("gap", "topic_replaced"), ("pod_unready", None)]


def test_the_collector_reads_a_topic_of_exported_events(kafka, topics, services):
    exported = Topics(kafka, partitions=1)
    wrapped = {"verb": "ADDED", "event": event("Liveness probe errored: no such file", "web.2")}
    exported.send("changes", json.dumps(event(count=4)).encode(), b"password=hunter2", json.dumps(wrapped).encode())
    services.start(
        "collector", events_topic=exported.settings.topic("changes"), **topics.options, env={"KUBECONFIG": "/none"}
    )
    topics.compactor(services)
    topics.wait_for("failing", "errored", count=2)
    assert [
        summary["failures"] for summary in until(lambda: topics.records("summaries")) if summary["probe"] == "readiness"
    ] == [4]
    (letter,) = topics.records("dead-letters")
    assert (letter["offset"], letter["value_base64"], "hunter2" in letter["reason"]) == (1, "", False)


def test_topics_apply_never_changes_a_partition_count(topics):
    assert {outcome["status"] for outcome in printed("topics", "apply", partitions=2, **topics.options)} == {"ok"}
    assert_one_line_error(probewatch("topics", "apply", partitions=3, **topics.options), "has 2 partitions, not 3")


@pytest.mark.own_kafka
async def test_a_worker_outlasts_a_broker_that_dies_as_it_starts(kafka, topics):
    settings = topics.settings
    topics.send("transitions", batch(1, time.time(), "pod_ready"))
    kafka.kill()
    async with Producer(settings) as producer:
        worker = asyncio.create_task(Worker(settings, producer, stage(settings)).run())
        try:
            await asyncio.to_thread(until, lambda: worker.done() or producer.dependency.trouble, "its first try")
        finally:
            await asyncio.to_thread(kafka.start)
        assert not worker.done()
        await asyncio.to_thread(topics.wait_for, "pod_ready")
        worker.cancel()
        await asyncio.wait([worker])


async def test_a_group_that_formed_while_the_topic_was_unknown_finds_it(kafka):
    """A broker that has just restarted can know no topic."""
    topics = Topics(kafka, create=False)
    assignments = []
    settings = topics.settings
    stream = asyncio.create_task(
        consume(settings, stage(settings), asyncio.Queue().put, assignments.append, AsyncMock(), asyncio.Queue())
    )
    await asyncio.to_thread(until, lambda: assignments == [set()], "an empty assignment")
    await asyncio.to_thread(Topics, kafka, prefix=settings.topic_prefix)
    await asyncio.to_thread(until, lambda: assignments[-1], "partitions", 45)
    stream.cancel()
    await asyncio.wait([stream])


async def test_a_worker_whose_stream_delivers_nothing_stops(topics, monkeypatch):
    async def stuck_stream(settings, stage, receive, on_assigned, give_up, seeks):
        on_assigned({0})
        await asyncio.Event().wait()

    monkeypatch.setattr("probewatch.adapters.kafka.stage.worker.consume", stuck_stream)
    monkeypatch.setattr("probewatch.adapters.kafka.stage.worker.STALLED_AFTER", 0.3)
    settings = topics.settings.model_copy(update={"tick_interval": 0.1})
    async with Producer(settings) as producer:
        with pytest.raises(ProbewatchError, match="the stream has stopped"):
            await Worker(settings, producer, stage(settings)).run()
