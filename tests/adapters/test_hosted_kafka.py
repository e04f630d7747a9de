"""A real broker with a hosted one's limits."""

import json
import os
import time

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from probewatch.adapters.kafka.topics import admin_client
from probewatch.contracts.batches import MAX_BATCH_BYTES
from tests.servers.kafka import Kafka
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.records import batch
from tests.support.topics import Topics, finish
from tests.support.waiting import until

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")  # In the order of their numbers in a stored batch.


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kafka")
    policy = {"create.topic.policy.class.name": "HostedPolicy"}
    with Kafka(folder, plugin="HostedPolicy", more_settings=policy) as broker:
        yield broker


def apply(topics, folder, topic_config):
    (folder / "config.yaml").write_text(json.dumps({"topic_config": topic_config}))
    return probewatch("topics", "apply", config=folder / "config.yaml", partitions=1, **topics.options)


def settings_of(topics, name):
    async def describe():
        async with admin_client(topics.settings) as admin:
            resource = ConfigResource(ConfigResourceType.TOPIC, topics.settings.topic(name))
            return (await admin.describe_configs([resource]))[0].resources[0][-1]

    return {entry[0]: entry[1] for entry in finish(describe())}


def test_refused_tuning_is_a_warning_and_the_rest_is_kept(kafka, folder):
    topics = Topics(kafka, create=False)
    done = apply(topics, folder, {})
    assert done.returncode == 0, done.stderr
    assert done.stderr and all("refuses min.cleanable.dirty.ratio" in line for line in done.stderr.splitlines())
    created = settings_of(topics, "compactor-state")
    assert created["min.cleanable.dirty.ratio"] == "0.5"  # That is the broker's default.
    assert (created["cleanup.policy"], created["segment.ms"]) == ("compact", "600000")
    assert settings_of(topics, "transitions")["max.message.bytes"] == "8388608"
    again = apply(topics, folder, {})
    assert (again.returncode, again.stderr) == (0, "")


def test_any_setting_can_be_overridden(kafka, folder):
    topics = Topics(kafka, create=False)
    overrides = {"all": {"min.cleanable.dirty.ratio": "", "retention.bytes": 10**10}, "changes": {"retention.ms": 9000}}
    done = apply(topics, folder, overrides)
    assert (done.returncode, done.stderr) == (0, "")
    changes = settings_of(topics, "changes")
    assert (changes["retention.ms"], changes["retention.bytes"]) == ("9000", "10000000000")
    assert "retention.ms is 9000, not 5000" in apply(topics, folder, {"changes": {"retention.ms": 5000}}).stderr


def test_a_refused_essential_and_a_misspelt_topic_are_errors(kafka, folder):
    topics = Topics(kafka, create=False)
    too_large = apply(topics, folder, {"transitions": {"max.message.bytes": 16 << 20}})
    assert_one_line_error(too_large, "transitions", "The plan does not allow", "--topic-config")
    assert_one_line_error(apply(topics, folder, {"change": {"retention.ms": 1}}), "changes")


def test_the_largest_input_still_fits_as_a_dead_letter(topics, services):
    topics.compactor(services)
    topics.send("transitions", os.urandom(MAX_BATCH_BYTES), os.urandom((8 << 20) - 4096))
    topics.send("transitions", batch(1, time.time(), "pod_ready"))
    until(lambda: len(topics.records("dead-letters")) == 2, "both dead letters", every=1)
    topics.wait_for("pod_ready")


@pytest.mark.parametrize("codec", CODECS)
def test_records_are_stored_with_the_chosen_compression(kafka, codec):
    topics = Topics(kafka, partitions=1)
    value = b"probe " * 1000
    topics.settings.kafka_compression = codec
    topics.send("changes", value)
    assert [stored.value for stored in topics.stored("changes")] == [value]
    (segment,) = (kafka.log.parent / f"data/{topics.settings.topic('changes')}-0").glob("*.log")
    attributes = segment.read_bytes()[22]  # Their last three bits are the codec's number.
    assert CODECS[attributes & 0b111] == codec
