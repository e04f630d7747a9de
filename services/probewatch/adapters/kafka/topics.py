"""Creates and verifies the topics that topics/*.yaml describe."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from importlib.resources import files
from itertools import combinations, islice
from typing import Any, Literal, NamedTuple

import yaml
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from probewatch.adapters.kafka import connection
from probewatch.errors import ProbewatchError, UnavailableError
from probewatch.settings import Settings
from probewatch.settings.configuration import unknown_key
from probewatch.settings.names import named

REPLICAS = 3
EVERY_TOPIC = "all"
# Records would be lost or misdated without these. The rest, retention among them, are tuning.
ESSENTIAL = ("cleanup.policy", "message.timestamp.type", "max.message.bytes")
MAX_TRIALS = 256  # This covers every choice among eight settings.
_REFUSALS = (
    errors.PolicyViolationError.errno,
    errors.InvalidConfigurationError.errno,
    errors.InvalidRequestError.errno,
)


class Topic(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]
    overridden: frozenset[str]


class Outcome(NamedTuple):
    topic: str
    partitions: int
    status: Literal["created", "ok", "missing", "wrong"]
    problem: str | None = None
    warnings: tuple[str, ...] = ()


def wanted_topics(settings: Settings) -> list[Topic]:
    specs = {
        file.name.removesuffix(".yaml"): yaml.safe_load(file.read_text())
        for file in (files("probewatch") / "topics").iterdir()
        if file.name.endswith(".yaml")
    }
    for name in settings.topic_config:
        if name != EVERY_TOPIC and name not in specs:
            raise unknown_key(named("topic_config"), name, [EVERY_TOPIC, *specs])
    topics = []
    for name, spec in sorted(specs.items()):
        partitions = 1
        if spec["partitions"] > 1:
            partitions = settings.partitions or spec["partitions"]
        overrides = settings.topic_config.get(EVERY_TOPIC, {}) | settings.topic_config.get(name, {})
        config = {key: str(value) for key, value in spec["config"].items()} | overrides
        config = {key: value for key, value in config.items() if value}
        topics.append(Topic(settings.topic(name), partitions, config, frozenset(overrides)))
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


async def apply_within(settings: Settings, seconds: float) -> list[Outcome]:
    """Waits for brokers that are still starting."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await apply(settings)
        except UnavailableError:
            if time.monotonic() >= deadline:
                raise
            await asyncio.sleep(1)


async def apply(settings: Settings, *, create: bool = True) -> list[Outcome]:
    """Never changes a topic that exists: other partition counts would scatter each node's and pod's history."""
    wanted = wanted_topics(settings)
    async with admin_client(settings) as admin:
        counts = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
        if not (create or settings.partitions):  # A check alone accepts the count that they were created with.
            wanted = [topic._replace(partitions=counts.get(topic.name, topic.partitions)) for topic in wanted]
        outcomes = {
            topic.name: await _verify(admin, topic, counts[topic.name]) for topic in wanted if topic.name in counts
        }
        missing = [topic for topic in wanted if topic.name not in counts]
        if create and missing and all(outcome.status == "ok" for outcome in outcomes.values()):
            outcomes |= {outcome.topic: outcome for outcome in await _create(admin, missing, settings.replication)}
    return [outcomes.get(topic.name) or Outcome(topic.name, topic.partitions, "missing") for topic in wanted]


async def _verify(admin: Any, topic: Topic, partitions: int) -> Outcome:
    if partitions != topic.partitions:
        problem = f"it has {partitions} partitions, not {topic.partitions}, and a partition count is never changed"
        remedy = f"set {named('partitions')} to {partitions}, or change {named('topic_prefix')}"
        return Outcome(topic.name, partitions, "wrong", f"{problem}: {remedy}")
    reply, *_ = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic.name)])
    code, _message, _type, _name, entries = reply.resources[0]
    if code:
        raise errors.for_code(code)(topic.name)
    actual = {key: value for key, value, *_ in entries}
    warnings = []
    for key, want in topic.config.items():
        have = actual.get(key)
        if have == want or (key == "max.message.bytes" and want.isdecimal() and int(have or 0) > int(want)):
            continue
        if key in ESSENTIAL:
            return Outcome(topic.name, partitions, "wrong", f"its {key} is {have}: set it to {want}")
        if key in topic.overridden:
            warnings.append(f"its {key} is {have}, not {want}. A topic that exists is never changed.")
    return Outcome(topic.name, partitions, "ok", warnings=tuple(warnings))


async def _create(admin: Any, topics: list[Topic], replication: int | None) -> list[Outcome]:
    replicas = replication or min(REPLICAS, len((await admin.describe_cluster())["brokers"]))
    outcomes = []
    accepted = []
    for topic in topics:
        config = dict(topic.config)
        if "min.insync.replicas" not in topic.overridden:
            config["min.insync.replicas"] = str(max(1, replicas - 1))
        new_topic, warnings = await _acceptable(admin, NewTopic(topic.name, topic.partitions, replicas, None, config))
        accepted.append(new_topic)
        outcomes.append(Outcome(topic.name, topic.partitions, "created", warnings=warnings))
    for name, code, message in (await admin.create_topics(accepted)).topic_errors:
        if code not in (0, errors.TopicAlreadyExistsError.errno):
            raise ProbewatchError(f"Kafka refused to create {name}: {message or errors.for_code(code).__name__}")
    async with asyncio.timeout(connection.TIMEOUT):  # Brokers learn of a topic a moment after the controller.
        while not {topic.name for topic in topics} <= set(await admin.list_topics()):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return outcomes


async def _acceptable(admin: Any, topic: Any) -> tuple[Any, tuple[str, ...]]:
    """Leaves out as little tuning as the broker needs. Its refusal need not name the setting, so choices are tried."""
    config = topic.topic_configs
    refusals = []
    for left_out in islice(_fewest_first([key for key in config if key not in ESSENTIAL]), MAX_TRIALS):
        kept = {key: value for key, value in config.items() if key not in left_out}
        trial = NewTopic(topic.name, topic.num_partitions, topic.replication_factor, None, kept)
        ((_, code, message),) = (await admin.create_topics([trial], validate_only=True)).topic_errors
        if code not in _REFUSALS:  # Any other error is told when the topic is created.
            return trial, tuple(
                f"the broker refuses {key}={config[key]}, so its own default applies." for key in left_out
            )
        refusals.append(message or errors.for_code(code).__name__)
    raise ProbewatchError(
        f"Kafka refused to create {topic.name}, also without its tuning: {refusals[-1].rstrip('.')}. "
        f"Change {named('topic_config', 'partitions', 'replication')} to suit it."
    )


def _fewest_first(keys: list[str]) -> Iterator[tuple[str, ...]]:
    for count in range(len(keys) + 1):
        yield from combinations(keys, count)
