"""Creates and verifies the topics that topics/*.yaml describe."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any, NamedTuple

import yaml
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from probewatch.adapters.kafka import connection
from probewatch.adapters.settings import Settings
from probewatch.errors import ProbewatchError

REPLICAS = 3
# The rest of a topic's settings, retention among them, are the operator's to change.
ESSENTIAL = ("cleanup.policy", "message.timestamp.type", "max.message.bytes")


class Topic(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]


class Outcome(NamedTuple):
    topic: str
    partitions: int
    status: str  # created, ok, missing or wrong
    problem: str | None = None


def wanted_topics(settings: Settings) -> list[Topic]:
    topics = []
    for file in sorted((files("probewatch") / "topics").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".yaml"):
            spec = yaml.safe_load(file.read_text())
            partitions = settings.partitions or spec["partitions"] if spec["partitions"] > 1 else 1
            config = {key: str(value) for key, value in spec["config"].items()}
            topics.append(Topic(settings.topic(file.name.removesuffix(".yaml")), partitions, config))
    return topics


@asynccontextmanager
async def admin_client(settings: Settings) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**connection.client_options(settings))
    async with connection.explained(settings):
        try:
            await asyncio.wait_for(admin.start(), connection.TIMEOUT)
            yield admin
        finally:
            await admin.close()


async def apply(settings: Settings, *, create: bool = True) -> list[Outcome]:
    """Never changes a topic that exists: other partition counts would scatter each node's and pod's history."""
    async with admin_client(settings) as admin:
        counts = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
        wanted = wanted_topics(settings)
        if not (create or settings.partitions):  # a check alone accepts whatever count they were created with
            wanted = [topic._replace(partitions=counts.get(topic.name, topic.partitions)) for topic in wanted]
        outcomes = {
            topic.name: await _verify(admin, topic, counts[topic.name]) for topic in wanted if topic.name in counts
        }
        missing = [topic for topic in wanted if topic.name not in counts]
        create &= all(outcome.status == "ok" for outcome in outcomes.values())
        if create and missing:
            await _create(admin, missing, settings.replication)
    for topic in missing:
        outcomes[topic.name] = Outcome(topic.name, topic.partitions, "created" if create else "missing")
    return [outcomes[topic.name] for topic in wanted]


async def _verify(admin: Any, topic: Topic, partitions: int) -> Outcome:
    if partitions != topic.partitions:
        problem = f"it has {partitions} partitions, not {topic.partitions}, and a partition count is never changed"
        return Outcome(topic.name, partitions, "wrong", f"{problem}: give --partitions or another --topic-prefix")
    replies = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic.name)])
    code, _, _, _, entries = replies[0].resources[0]
    if code:
        raise errors.for_code(code)(topic.name)
    actual = {entry[0]: entry[1] for entry in entries}
    for key in ESSENTIAL:
        want, have = topic.config.get(key), actual.get(key)
        if want and have != want and not (want.isdigit() and int(have or 0) > int(want)):
            return Outcome(topic.name, partitions, "wrong", f"its {key} is {have}: set it to {want}")
    return Outcome(topic.name, partitions, "ok")


async def _create(admin: Any, topics: list[Topic], replication: int | None) -> None:
    replicas = replication or min(REPLICAS, len((await admin.describe_cluster())["brokers"]))
    durable = {"min.insync.replicas": str(max(1, replicas - 1))}
    reply = await admin.create_topics(
        [NewTopic(t.name, t.partitions, replicas, topic_configs=t.config | durable) for t in topics]
    )
    for name, code, message in reply.topic_errors:
        if code not in (0, errors.TopicAlreadyExistsError.errno):
            raise ProbewatchError(f"Kafka refused to create {name}: {message or errors.for_code(code).__name__}")
    async with asyncio.timeout(connection.TIMEOUT):  # brokers learn of a topic a moment after the controller
        while not {topic.name for topic in topics} <= set(await admin.list_topics()):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
