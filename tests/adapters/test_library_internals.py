"""What `library_internals` assumes of faust and aiokafka. The Pods server's test of its rate limit covers grpclib."""

import asyncio
from unittest.mock import AsyncMock

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from probewatch.adapters.kafka.stage import stream
from probewatch.adapters.library_internals import abandon, deliver_without_tasks, kafka_client_of
from probewatch.compactor.service import stage
from probewatch.runtime.service import together

RECORDS = 200


async def tasks_made_for_records(topics):
    made = []
    received = []
    done = asyncio.Event()

    def counting(loop, coroutine, **options):
        made.append(coroutine.__name__)
        return asyncio.Task(coroutine, loop=loop, **options)

    async def receive(record):
        received.append(record.offset)
        if len(received) == RECORDS:
            done.set()

    topics.send("transitions", *[b"{}"] * RECORDS, partition=0)
    settings = topics.settings
    asyncio.get_running_loop().set_task_factory(counting)
    consuming = stream.consume(settings, stage(settings), receive, lambda _: None, AsyncMock(), asyncio.Queue())
    await together(consuming, done.wait())
    assert received == list(range(RECORDS))
    return made.count("on_message")


@pytest.mark.parametrize(("patch", "expected"), [(deliver_without_tasks, 0), (lambda _: None, RECORDS)])
async def test_faust_makes_a_task_for_each_record_unless_it_is_patched(topics, monkeypatch, patch, expected):
    monkeypatch.setattr(stream, "deliver_without_tasks", patch)
    assert await tasks_made_for_records(topics) == expected


async def test_a_consumer_gives_the_partitions_of_a_topic_that_it_does_not_read(kafka, topics):
    async with AIOKafkaConsumer(bootstrap_servers=kafka.address) as consumer:
        metadata = await kafka_client_of(consumer).fetch_all_metadata()
    assert metadata.partitions_for_topic(topics.settings.topic("changes")) == {0, 1}


async def test_a_producer_that_is_abandoned_leaves_no_task(kafka):
    before = asyncio.all_tasks()
    producer = AIOKafkaProducer(bootstrap_servers=kafka.address)
    await producer.start()
    its_tasks = asyncio.all_tasks() - before
    await abandon(producer)
    _, left = await asyncio.wait(its_tasks, timeout=30)
    assert not left
    await producer.stop()
