"""Saves what this version writes, for later ones to read: python -m tests.compatibility.write VERSION"""

import gzip
import json
import sys
import tempfile
import time
from base64 import b64encode
from pathlib import Path
from unittest import mock

from msgspec import Raw, msgpack
from msgspec import json as fast_json

from probewatch.adapters.kafka import changes
from probewatch.adapters.kafka.dead_letters import dead_letter
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Stored
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.adapters.kafka.stage.partition import Checkpoint
from probewatch.adapters.redis.view import ViewWriter
from probewatch.agent import saved_state
from probewatch.agent.spool import Spool
from probewatch.alerter.rules import load_rules
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.answers import Incident
from probewatch.contracts.batches import Tick
from probewatch.contracts.records import Change, decode_record
from probewatch.contracts.states import Progress
from probewatch.core.node import answers
from probewatch.correlator.service import Clusters
from probewatch.embedded.demo import CAUSES
from probewatch.history.database import Database
from probewatch.publisher.pending import PendingEvents
from probewatch.settings import Settings
from probewatch.sources.kubelet_log.live import Position
from probewatch.web.inputs.cluster import ClusterInput
from probewatch.web.inputs.kafka import KafkaInput
from tests.model.pods import Probe, plan
from tests.model.simulation import TEN_O_CLOCK, Simulation
from tests.servers.kafka import Kafka
from tests.servers.redis import Redis
from tests.support.records import bundle_of, snapshot
from tests.support.topics import Topics, finish


def write(folder):
    """A pod that fails from 09:58 on, caught at 10:07 with its last reports still in the spool."""
    folder.mkdir()
    simulation = Simulation(TEN_O_CLOCK - 120, step=1).run(1)
    simulation.add("web", Probe("readiness", plan("S" + "F" * 999), period=10), Probe("liveness", plan(""), period=10))
    simulation.run(440).kafka_up = False
    machine = simulation.run(100).machine
    now = simulation.now
    batches = [*simulation.spool, machine.take_batch(closing=True)]
    spool = Spool(folder / "spool.sqlite", 1 << 20)
    spool.commit(saved_state.encode(saved_state.Saved(machine.state, "journal", Position("cursor"))), batches)
    spool.close()

    entries = [answers.entry(machine, pod, answers.Evidence(now, "log")) for pod in machine.state.pods.values()]
    readiness = snapshot(1, now, *entries, cluster="test")
    letter = dead_letter("probewatch.transitions", Stored(0, 7, now, b"key", b"junk"), "Invalid JSON").value
    simulation.fold.touch_all()
    updates = simulation.fold.take_updates(now)
    bundles = [fast_json.encode(each) for each in (bundle_of(0), bundle_of(1, *updates, known_until=now))]
    clusters = Clusters(None)
    incidents = [each.value for bundle in bundles for each in clusters.apply(bundle, now, print)]
    (folder / "correlator.msgpack").write_bytes(msgpack.encode(clusters.state))
    encoded = [each.encode() for each in (*batches, Tick(), readiness)] + [letter, *incidents, *bundles]
    encoded += [
        fast_json.encode(each) for each in (*(record for _, record, _ in updates if record), Progress(1, now, {}))
    ]
    lines = [*map(json.dumps, simulation.records), *map(bytes.decode, encoded)]
    (folder / "records.jsonl").write_text("".join(f"{line}\n" for line in lines))

    _write_histories(folder, [*map(decode_record, lines[: len(simulation.records)])], incidents)

    states = {"fold": msgpack.encode(Checkpoint(Raw(msgpack.encode(simulation.fold))))}
    tracker = AlertTracker(load_rules({}))
    for update in updates:
        tracker.update(update, now)
    tracker.evaluate(now)
    pending = PendingEvents(2700, 43200)
    for record in simulation.changes():
        pending.apply(Change.model_validate(record), now)
    for name, service in {"alerter:test": tracker, "publisher:test": pending}.items():
        states[name] = msgpack.encode(changes.Checkpoint({0: 0}, state=service.dump()))
    with tempfile.TemporaryDirectory() as scratch, Kafka(Path(scratch)) as kafka, Redis(Path(scratch)) as redis:
        topics = Topics(kafka, partitions=1)
        topics.settings.redis = redis.url
        finish(_store(topics.settings, states, readiness, time.time() - now + 60))
        stored = {each.key.decode(): b64encode(each.value).decode() for each in topics.stored("compactor-state")}
        hashes = {key: redis.client().hgetall(key) for key in sorted(redis.client().keys())}
    (folder / "snapshots.json").write_text(json.dumps(stored, indent=1) + "\n")
    (folder / "redis.json").write_text(json.dumps(hashes, indent=1) + "\n")


def _write_histories(folder, records, incidents):
    """One from Kafka, whose notes were saved before its last records, and one from a kubeconfig."""
    settings = Settings(cluster="test")
    writer = KafkaInput(settings, Database(folder / "history-kafka.sqlite", "a test")).writer
    for count, record in enumerate([*records, *map(Incident.model_validate_json, incidents)]):
        writer.add(record)
        writer.commit(with_present=count == 2)
    writer.database.sql.close()

    with gzip.open(CAUSES / "pods.jsonl.gz") as text:
        lines = [json.loads(line) for line in text]
    with mock.patch("time.time", return_value=lines[0]["at"]) as clock:
        source = ClusterInput(settings, Database(folder / "history-cluster.sqlite", "a test"), None)
        for line in lines:
            clock.return_value = line["at"]
            source._cluster.pods(line)
        source._follow_the_clock(line["at"])
        source._saved_alerter = AlertTracker(load_rules({})).dump()
        source.writer.commit()
    source.writer.database.sql.close()


async def _store(settings, states, readiness, lease):
    async with Producer(settings) as producer:
        for name, state in states.items():
            await Snapshots(settings, producer, "compactor-state", name).save(0, state)
    writer = ViewWriter(settings, lease)
    await writer.write(readiness)
    await writer.aclose()


if __name__ == "__main__":
    write(Path(__file__).with_name(sys.argv[1]))
