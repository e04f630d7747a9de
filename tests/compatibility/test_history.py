"""The history that each release kept still opens whole, and `serve` goes on from it."""

import json
import shutil
from pathlib import Path

import pytest

from probewatch.contracts.bundles import decode_bundle
from probewatch.contracts.states import StateKey, Update
from probewatch.history.database import Database
from probewatch.settings import Settings
from probewatch.web.inputs.cluster import ClusterInput
from probewatch.web.inputs.kafka import KafkaInput
from tests.compatibility.test_releases import contains
from tests.support.history import OfWriter

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/history-kafka.sqlite"))
WHOLE = {"since": "1970-01-01", "limit": 1000}


def copy_of(path, folder):
    return Database(Path(shutil.copy(path, folder)), "a test")


def published_states(records):
    """From 0.3.0 on, the present is not in the file. `serve` reads it from `states` at each start."""
    for record in records:
        if record["schema"] == "state-bundle.v1":
            for each in decode_bundle(json.dumps(record).encode()).states:
                yield Update(StateKey.decode(each.key.encode()), each.record, each.at)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_history_from_kafka(release, tmp_path):
    served = OfWriter(KafkaInput(Settings(), copy_of(release / "history-kafka.sqlite", tmp_path)).writer)
    written = [json.loads(line) for line in (release / "records.jsonl").read_text().splitlines()]
    for route, schema in (("changes", "change.v1"), ("summaries", "summary.v1"), ("incidents", "incident.v1")):
        wanted = [each for each in written if each["schema"] == schema]
        found = served.items(route, **WHOLE)
        assert len(found) == len(wanted) > 0
        assert all(any(contains(new, old) for new in found) for old in wanted)
    for update in published_states(written):
        served.writer.update(update)
    assert [(each["pods"], each["reason"]) for each in served.items("problems")] == [(["web"], "readiness_probe")]
    assert "Pod/web" in {each["workload"] for each in served.items("availability", **WHOLE)}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_history_from_a_kubeconfig(release, tmp_path):
    source = ClusterInput(Settings(cluster="test"), copy_of(release / "history-cluster.sqlite", tmp_path), None)
    served = OfWriter(source.writer)
    later = source._watched_until + 600
    pods = served.items("clusters")[0]["pods"]
    before = served.items("changes", **WHOLE)
    assert {"Deployment/oak", "Deployment/nettle"} <= {each["workload"] for each in served.items("problems")}

    while source.writer.tidy():
        pass
    down = {each["workload"]: each["seconds_down"] for each in served.items("availability", **WHOLE)}
    assert (len(down), down["Deployment/cedar"]) == (16, pytest.approx(88, abs=4))

    source._cluster.pods({"at": later, "type": "LISTED", "items": []})
    source._follow_the_clock(later)
    since = [each for each in served.items("changes", **WHOLE) if each not in before]
    assert sorted(each["kind"] for each in since if each["kind"] in ("gap", "gone")) == ["gap"] + ["gone"] * pods
    assert (pods, served.items("problems")) == (33, [])
