"""A set of probewatch's topics under a prefix of its own."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import InvalidPartitionsError

from probewatch.adapters.kafka import topics
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader
from probewatch.errors import ProbewatchError
from probewatch.runtime.dependency import Dependency
from probewatch.settings import Settings
from tests.support.commands import pick
from tests.support.waiting import until

POISON = b"poison"  # A record with this key has been made unreadable on purpose.


def finish(coroutine):
    """Also from inside a test that has an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def patiently(work):
    """Tries again while Kafka is unavailable."""
    return finish(asyncio.wait_for(Dependency("kafka").retry(work), 120))


class Topics:
    def __init__(self, kafka, partitions=2, prefix=None, *, create=True):
        prefix = prefix or kafka.new_prefix()
        self.options = {"kafka": kafka.address, "topic_prefix": prefix, "group_prefix": prefix}
        self.settings = Settings(**self.options, partitions=partitions)
        if create:
            patiently(lambda: topics.apply(self.settings))

    def recreate(self, topic, partitions=None):
        """While a service asks for the topic, the broker may create it first, with one partition and its defaults."""
        name = self.settings.topic(topic)
        (wanted,) = (each for each in topics.wanted_topics(self.settings) if each.name == name)
        partitions = partitions or wanted.partitions

        async def delete():
            async with topics.admin_client(self.settings) as admin:
                await admin.delete_topics([name])

        async def create():
            async with topics.admin_client(self.settings) as admin:
                await admin.create_topics([NewTopic(name, partitions, 1, None, wanted.config)])
                with suppress(InvalidPartitionsError):  # It has them already.
                    await admin.create_partitions({name: NewPartitions(partitions)})
                await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, wanted.config)])

        def serves_the_new_one():
            with suppress(ProbewatchError):  # It has neither for a moment.
                return not set(self.stored(topic)) & old_records

        old_records = set(self.stored(topic))
        patiently(delete)
        patiently(create)
        # The controller answers before the broker acts. A busy one would still take records for the old topic.
        until(serves_the_new_one, "the broker to serve the new topic")

    def expire(self, topic, ends=None):
        """Deletes every record, or those before `ends`, as retention would.

        A compacted topic allows that only under another policy.
        """
        name = self.settings.topic(topic)
        ends = ends or dict.fromkeys(range(self.settings.partitions), -1)
        (config,) = (each.config for each in topics.wanted_topics(self.settings) if each.name == name)
        if config.get("cleanup.policy") == "compact":
            config |= {"cleanup.policy": "compact,delete"}

        async def delete():
            async with topics.admin_client(self.settings) as admin:
                await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, config)])
                await admin.delete_records({TopicPartition(name, n): RecordsToDelete(end) for n, end in ends.items()})

        patiently(delete)

    def stage(self, name, services, **options):
        defaults = {"tick_interval": 1, "session_timeout": 6}
        return services.start(name, **self.options | defaults | options)

    def compactor(self, services, **options):
        return self.stage("compactor", services, **options)

    def incidents(self):
        """The latest revision of each."""
        revisions = {}
        for record in (json.loads(each.value) for each in self.stored("incidents")):
            key = (record["cluster"], record["incident_id"], record["revision"])
            assert revisions.setdefault(key, record) == record, "one revision has two contents"
        return list({key[:2]: revisions[key] for key in sorted(revisions)}.values())

    def send(self, topic, *values, key=b"key", partition=None):
        """A value is bytes, or a record that knows its key."""
        messages = [
            Message(topic, key, value, partition)
            if isinstance(value, bytes | None)
            else Message(topic, value.key(), value.encode())
            for value in values
        ]
        self.send_messages(messages)

    def send_messages(self, messages):
        async def send():
            async with Producer(self.settings) as producer:
                await producer.send(messages)

        patiently(send)

    def stored(self, topic):
        async def read():
            async with Reader(self.settings, topic) as reader:
                return [each async for some in reader.read(await reader.starts(), await reader.ends()) for each in some]

        return patiently(read)

    def records(self, topic):
        """With repeats dropped by id, as a consumer would."""
        records = {}
        for stored in (each for each in self.stored(topic) if each.key != POISON):
            record = json.loads(stored.value)
            assert records.setdefault(record["id"], record) == record, "one id has two contents"
        return list(records.values())

    def changes(self, *kinds, **fields):
        return sorted(pick(self.records("changes"), *kinds, **fields), key=lambda change: change["time"])

    def wait_for(self, *kinds, count=1, seconds=90, **fields):
        def enough():
            found = self.changes(*kinds, **fields)
            return len(found) >= count and found

        return until(enough, f"{count} of {kinds} {fields}", seconds, every=0.5)
