"""What every release wrote still opens whole, and work goes on from it."""

import json
import shutil
from base64 import b64decode
from pathlib import Path

import pytest
from msgspec import json as fast_json
from msgspec import msgpack

from probewatch.adapters.kafka import changes
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.adapters.kafka.stage.partition import Checkpoint
from probewatch.agent.outbox import Outbox
from probewatch.agent.spool import Spool
from probewatch.alerter.rules import load_rules
from probewatch.alerter.tracker import AlertTracker
from probewatch.client import Client
from probewatch.compactor.ledgers import Ledgers
from probewatch.contracts.batches import Tick, decode_input
from probewatch.contracts.states import Update
from probewatch.core.ledger.policy import Policy
from probewatch.core.problems.cluster import problem_of
from probewatch.correlator.service import Clusters
from probewatch.publisher.pending import PendingEvents
from probewatch.settings import Settings
from scripts.generate import MODELS, STRUCTS, generated
from tests.model.simulation import TEN_O_CLOCK
from tests.support.commands import ROOT
from tests.support.records import bundle_of

SCHEMAS = MODELS.keys() | STRUCTS.keys()


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def release(request):
    return request.param


def contains(new, old):
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(contains, new, old)) if isinstance(old, list) else new == old


def assert_opens_whole(text):
    record = json.loads(text)
    if struct := STRUCTS.get(record["schema"]):
        opened = json.loads(fast_json.encode(fast_json.decode(text, type=struct)))
    else:
        opened = MODELS[record["schema"]].model_validate_json(text).model_dump(mode="json")
    assert contains(opened, record)
    return record["schema"]


def test_records(release):
    assert set(map(assert_opens_whole, (release / "records.jsonl").read_text().splitlines())) <= SCHEMAS


def test_the_examples_and_the_generated_files_are_current():
    assert {assert_opens_whole(path.read_text()) for path in (ROOT / "topics/examples").iterdir()} == SCHEMAS
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], (
        "run scripts/generate.py"
    )


async def test_the_agents_state(release, tmp_path):
    shutil.copy(release / "spool.sqlite", tmp_path)
    outbox = Outbox(Settings(cluster="test", state_dir=tmp_path, kubelet_log="journal"), "node-a")
    await outbox.close()
    (pod,) = outbox.machine.state.pods.values()
    assert (outbox.machine.state.epoch, outbox.log_position.mark, pod.ready) == ("epoch1", "cursor", False)
    assert pod.containers["app"].probes["readiness"].run.failures > 50


def test_redis_values(release, redis):
    for key, fields in json.loads((release / "redis.json").read_text()).items():
        redis.client().hset(key, mapping=fields)
    client = Client(redis.url, "test")
    answer = client.pod("default", "web")
    assert answer.state == "not ready"
    assert [client.ip(answer.ips[0])] == [client.uid(answer.pod_uid)] == client.node("node-a") == [answer]


async def test_the_services_go_on_from_their_snapshots_and_the_spool(release, topics, tmp_path):
    for key, value in json.loads((release / "snapshots.json").read_text()).items():
        topics.send("compactor-state", b64decode(value), key=key.encode(), partition=0)

    async def load(name, kind):
        _, saved = await Snapshots(topics.settings, Producer(topics.settings), "compactor-state", name).load()
        return msgpack.decode(saved, type=kind)

    fold = Ledgers(Policy(), (await load("fold", Checkpoint)).fold).state
    later = TEN_O_CLOCK + 3900
    spooled = [
        decode_input(each.value)
        for each in Spool(Path(shutil.copy(release / "spool.sqlite", tmp_path)), 1 << 20).oldest()
    ]
    outputs = [output for record in (*spooled, Tick()) for output in fold.apply(record, later, Policy())]
    (summary,) = (output for output in outputs if output.schema_name == "summary.v1" and output.revision == 1)
    assert summary.failures == spooled[-1].counts[0].failures > 40
    fold.touch_all()
    (pod,) = (record for key, record, _ in fold.take_updates(later) if key.kind == "pod")
    assert (pod.pod, pod.ready, problem_of(pod, None, later).reason) == ("web", False, "readiness_probe")

    tracker = AlertTracker(load_rules({}))
    pending = PendingEvents(2700, 43200)
    tracker.restore((await load("alerter:test", changes.Checkpoint)).state)
    pending.restore((await load("publisher:test", changes.Checkpoint)).state)
    assert [alert.labels["alertname"] for alert in tracker.evaluate(later)] == ["PodUnready"]
    assert (pending.take(later).event.change.kind, pending.take(later)) == ("failed", None)


@pytest.mark.parametrize(
    "saved", sorted(Path(__file__).parent.glob("*/correlator.msgpack")), ids=lambda p: p.parent.name
)
def test_the_correlator_goes_on_with_an_incident_that_was_open(saved):
    clusters = Clusters(saved.read_bytes())
    errors = []
    later = TEN_O_CLOCK + 900
    ((incident_id, _),) = clusters.state.clusters["test"].incidents.items()
    (workload,) = clusters.state.clusters["test"].health.workloads.values()
    keys = [key for key in clusters.fold.keys() if key.uid in workload.pods]  # noqa: SIM118
    gone = bundle_of(1, *(Update(key, None, later) for key in keys), known_until=later + 5, sender="restarted")
    assert clusters.apply(fast_json.encode(bundle_of(0, sender="restarted")), later, errors.append) == []
    (ended,) = (json.loads(each.value) for each in clusters.apply(fast_json.encode(gone), later + 5, errors.append))
    assert (ended["incident_id"], ended["revision"], ended["ended"], errors) == (
        incident_id,
        2,
        "2026-03-04T10:15:00.000Z",
        [],
    )
