"""Availability on recordings of a real node, against what the API server's own pod watch says."""

import gzip
import json
import math
import random
import re
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

import pytest

from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.embedded.demo import CAUSES
from probewatch.web.pages import subjects
from tests.servers.large_api_server import LargeApiServer
from tests.support.commands import DEMO, ROOT, printed, probewatch
from tests.support.history import recorded

RECORDINGS = [CAUSES, DEMO, *sorted(path for path in (ROOT / "tests/recordings").iterdir() if path.is_dir())]
LONGEST_FIRST_START = 120
# The watch is itself wrong while it is cut off and catches up, and for a while after the kubelet restarts.
AFTER_A_CUT = 15
AFTER_A_RESTART = 25


@pytest.fixture(scope="module", params=RECORDINGS, ids=lambda path: path.name)
def recording(request):
    return request.param, recorded(request.param)


def written(seconds):
    return rfc3339(to_datetime(seconds))


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


def name_of(pod):
    owner = next(iter(pod["metadata"].get("ownerReferences", ())), None)
    if owner is None or owner["kind"] == "Node":
        return f"Pod/{pod['metadata']['name']}"
    if owner["kind"] == "ReplicaSet":
        return f"Deployment/{owner['name'].rpartition('-')[0]}"
    return f"{owner['kind']}/{owner['name']}"


class PodWatch:
    """For each workload, it has the times at which its counts of live and ready pods changed."""

    def __init__(self, folder):
        self.counts = defaultdict(list)
        self.blind = []
        pods = defaultdict(dict)
        with gzip.open(folder / "pods.jsonl.gz") as lines:
            for line in map(json.loads, lines):
                is_cut = bool(self.blind) and self.blind[-1][1] == math.inf
                if line["type"] == "DISCONNECTED" and not is_cut:
                    self.blind.append([line["at"], math.inf])
                elif line["type"] in ("LISTED", "MODIFIED") and is_cut:
                    self.blind[-1][1] = line["at"] + AFTER_A_CUT
                for pod in line.get("items") or [line.get("object") or {}]:
                    if "spec" in pod and pod["metadata"].get("name"):
                        self._note(pods[name_of(pod)], pod, line)

    def _note(self, own, pod, line):
        status = pod.get("status", {})
        own[pod["metadata"]["uid"]] = any(
            (each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ())
        )
        has_left = line["type"] == "DELETED" or "deletionTimestamp" in pod["metadata"]
        if has_left or status.get("phase") in ("Succeeded", "Failed"):
            del own[pod["metadata"]["uid"]]
        self.counts[name_of(pod)].append((line["at"], len(own), sum(own.values())))

    def has_started_by(self, name):
        counts = self.counts[name]
        return next((at for at, _, ready in counts if ready), counts[0][0] + LONGEST_FIRST_START)

    def truth(self, name, since, until):
        down = degraded = 0
        for (at, live, ready), (end, _, _) in pairwise([*self.counts[name], (math.inf, 0, 0)]):
            lasted = max(0, min(end, until) - max(at, since))
            down += lasted * (ready == 0 < live)
            degraded += lasted * (0 < ready < live)
        return 0 if "Job/" in name else down, degraded


def random_spans(served, count):
    (whole, *_) = served.items("availability")
    chance = random.Random(1)
    first = seconds_of(whole["since"])
    return [sorted(round(chance.uniform(first, served.writer.now), 3) for _ in range(2)) for _ in range(count)]


def test_it_agrees_with_the_pod_watch_within_4_seconds_and_5_percent(recording):
    folder, served = recording
    watch = PodWatch(folder)
    restarts = [seconds_of(each["time"]) for each in served.items("changes", kind="kubelet_restarted")]
    blind = [*watch.blind, *([at - AFTER_A_RESTART, at + AFTER_A_RESTART] for at in restarts)]
    spans = [(a, b) for a, b in random_spans(served, 600) if not any(a < end and began < b for began, end in blind)]
    assert {each["workload"] for each in served.items("availability")} == watch.counts.keys()
    wrong = []
    with_time_down = 0
    for since, until in spans[:40]:
        for found in served.items("availability", since=written(since), until=written(until)):
            name = found["workload"]
            if since < watch.has_started_by(name):
                continue
            truth = watch.truth(name, since, until)
            with_time_down += truth[0] > 10
            ours = (found["seconds_down"], found["seconds_degraded"])
            if found["seconds_unknown"] or any(abs(a - b) > 4 + 0.05 * b for a, b in zip(ours, truth, strict=True)):
                wrong.append((name, written(since), written(until), ours, truth, found["seconds_unknown"]))
    assert wrong == []
    assert with_time_down > 10


def test_any_span_is_the_whole_picture_cut_to_it(recording, monkeypatch):
    _, served = recording
    drawn = []
    lay_out = subjects.lay_out
    monkeypatch.setattr(subjects, "lay_out", lambda *given: drawn.append(lay_out(*given)) or drawn[-1])
    monkeypatch.setattr(subjects, "MAX_CHANGES", 10_000)

    def picture(since, until, /, **span):
        """The lanes of every pod of the node, and of each of their probes."""
        served.view("node", node="lab-node", **span)
        owners = [each for each in drawn[-1].troubled + drawn[-1].healthy if each.pod]
        parts = (
            (owner.key, lane.name, each.tone, round(max(since, each.since), 3), round(min(until, each.until), 3))
            for owner in owners
            for lane in (owner.own, *owner.lanes)
            for each in lane.stretches
        )
        return {each for each in parts if each[3] < each[4]}

    def figures(**span):
        found = served.items("availability", **span)
        return {each["workload"]: (each["seconds_down"], each["seconds_degraded"]) for each in found}

    whole = figures()
    for since, until in random_spans(served, 4):
        span = {"since": written(since), "until": written(until)}
        assert picture(since, until, **span) == picture(since, until) != set()
        parts = [figures(until=span["since"]), figures(**span), figures(since=span["until"])]
        for name, wanted in whole.items():
            assert [sum(each.get(name, (0, 0))[column] for each in parts) for column in (0, 1)] == pytest.approx(wanted)


def test_the_command_prints_what_the_server_has_and_compares_revisions(demo):
    found = printed("availability", "--since", "1h", recording=CAUSES)
    assert found == printed("availability", "--since", "1h", server=demo.url)
    assert sorted(found, key=lambda each: each["workload"]) == demo.items("availability", since="1h", limit=5)
    assert all(3100 < each["seconds_unknown"] < 3120 for each in found)
    text = probewatch("availability", server=demo.url).stdout
    assert re.search(r"Deployment/oak +0% +6m", text)
    assert (text.count("worse: degraded"), text.count("much the same")) == (1, 1)
    mistyped = probewatch("availability", "-n", "mistyped", server=demo.url)
    assert (mistyped.returncode, "Check the names" in mistyped.stdout) == (3, True)


def test_one_look_at_a_cluster_knows_a_workload_since_its_pods_last_changed():
    with LargeApiServer(1, 2) as api:
        found = printed("availability", "--since", "9000d", api_server=api.url)
    assert found
    for each in found:
        assert (each["availability"], each["seconds_down"]) == (1, 0)
        assert 0 < each["seconds_unknown"] < 9000 * 86400
