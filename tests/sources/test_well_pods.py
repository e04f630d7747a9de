"""Leaving the well pods out of the node machine must change no answer, and no pod's state."""

import gzip
import json
from pathlib import Path

import pytest

from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.selection import Scope
from probewatch.embedded import demo
from probewatch.embedded.look import Look
from probewatch.embedded.one_look import fill_from_look
from probewatch.queries.replies import problems_reply
from probewatch.settings import Settings
from probewatch.sources.api_server.watching import Listing
from probewatch.sources.api_server.well_pods import WellPods
from probewatch.sources.inputs import Lists
from tests.model.simulation import TEN_O_CLOCK
from tests.support.clusters import controller, ended, event, node, pod, running, stamp

RECORDINGS = [Path(demo.__file__).parent / "causes", Path(__file__).parents[1] / "recordings/everyday-v1.34"]
SETTINGS = Settings(labels=["app"])


def looked_at(at, items, *, with_shortcut):
    well = WellPods(items.get("events", []), SETTINGS.labels, at)
    listing = (well.listing if with_shortcut else Listing)(lambda each: each)
    listing.add_page(items["pods"])
    assessment = Assessment(CorrelationState("default"), "a test", None)
    look = Look(Lists(at, items | {"pods": listing.items()}), SETTINGS.labels, pytest.fail)
    fill_from_look(look, well.found, SETTINGS, assessment)
    pods = {uid: each for workload in assessment.health.workloads.values() for uid, each in workload.pods.items()}
    known = (problems_reply(assessment, Scope()), assessment.incidents(0), pods, assessment.health.nodes)
    return known, [each.view.name for each in well.found]


def well_ones(at, items):
    known, names = looked_at(at, items, with_shortcut=True)
    assert known == looked_at(at, items, with_shortcut=False)[0]
    return names


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_the_answers_are_the_same_at_any_moment_of_a_recording(recording):
    pods = {}
    well = set()
    with gzip.open(recording / "pods.jsonl.gz") as lines:
        for number, line in enumerate(map(json.loads, lines)):
            for each in line.get("items") or filter(None, [line.get("object")]):
                pods[each["metadata"]["uid"]] = each
                if line["type"] == "DELETED":
                    del pods[each["metadata"]["uid"]]
            if number % 20 == 0:
                well.update(well_ones(line["at"], {"pods": list(pods.values())}))
    assert len(well) > 10


def test_a_pod_of_which_there_is_any_doubt_is_weighed():
    def restarted(since):
        return running(since, restartCount=5, lastState=ended(since - 3000, since - 1, 137, "OOMKilled")["state"])

    pods = [
        pod("web-1", metadata={"annotations": {"probewatch/min-ready": "1"}}),
        pod("web-2", restarted(-7300)),
        pod("leak-1", restarted(-600)),
        pod("noisy-1"),
        pod("going-1", metadata={"deletionTimestamp": stamp(-900)}),
        pod("gated-1", spec={"readinessGates": [{"conditionType": "balancer"}]}),
        pod("static-1", metadata={"annotations": {"kubernetes.io/config.mirror": "abc"}}),
        pod("ahead-1", since=3600),
        pod("lost-1", spec={"nodeName": "node-b"}),
    ]
    items = {
        "pods": pods,
        "events": [event("Unhealthy", "Pod/noisy-1", "Liveness probe errored: no such file", -5)],
        "nodes": [node(), node("node-b", ready=False, since=-400)],
        "workloads": [controller("web", wanted=3, ready=2)],
    }
    assert well_ones(TEN_O_CLOCK, items) == ["web-1", "web-2", "lost-1"]
