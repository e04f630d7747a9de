"""One fault gives one alert, and an incident gives one notification."""

import json
import urllib.request

import pytest

from probewatch.alerter.rules import DEFAULTS
from probewatch.settings import Settings
from tests.model.simulation import TEN_O_CLOCK as T
from tests.model.simulation import seconds
from tests.servers.alerts import Alertmanager, Receiver, incident_route
from tests.support.assessments import READINESS, fail, healthy, in_order, node_dies, pod, recover, replicas
from tests.support.commands import ROOT
from tests.support.records import change
from tests.support.states import dry_run
from tests.support.waiting import until

LABEL = "probewatch_incident"
WEB, CART, SEARCH = (replicas(name, "node-a", "node-b") for name in ("web", "cart", "search"))


def notices(*changes, **rules):
    return list(dry_run([*in_order(changes), change("gap", 3000, pod=None)], Settings(rules=rules)))


def fired(*changes, **rules):
    return [each for each in notices(*changes, **rules) if each["status"] == "firing"]


def timeline(*changes, **rules):
    found = notices(*changes, **rules)
    return [(each["labels"]["alertname"], each["status"], round((seconds(each) - T) / 60)) for each in found]


@pytest.mark.parametrize(
    ("reason", "name", "minutes"),
    [
        ("unschedulable", "PodUnschedulable", 5),
        ("image_pull", "ImagePullFailing", 3),
        ("config_error", "ContainerConfigError", 3),
        ("volume", "VolumeMountFailing", 5),
        ("sandbox", "PodSandboxFailing", 3),
        ("init_failing", "InitContainerFailing", 3),
        ("crash_loop", "CrashLooping", 3),
        ("oom_loop", "OutOfMemoryLooping", 3),
        ("liveness_probe", "KilledByLivenessProbe", 0),
        ("startup_probe", "StartupProbeExhausted", 0),
    ],
)
def test_a_blocked_pod_gives_one_alert_and_none_of_those_that_look_alike(reason, name, minutes):
    place = {"cause": reason, "container": "app"}
    symptoms = [change("pod_unready"), change("never_ready", 9, **READINESS), change("flapping", 99, **READINESS)]
    recovery = [change("unblocked", 1200, **place), change("settled", 1200, **READINESS), change("pod_ready", 1215)]
    assert timeline(*healthy(WEB[1]), change("blocked", **place), *symptoms, *recovery) == [
        (name, "firing", minutes),
        (name, "resolved", 20),
    ]


def test_a_pod_that_stays_unready_after_its_blockage_keeps_its_alert():
    changes = [
        change("pod_unready"),
        change("blocked", cause="image_pull"),
        change("unblocked", 600, cause="image_pull"),
    ]
    assert timeline(*changes) == [("ImagePullFailing", "firing", 2)]
    assert timeline(*changes, ImagePullFailing={"for": "15m"}) == [("PodUnready", "firing", 12)]


def test_a_rule_that_is_switched_off_explains_nothing():
    changes = [change("pod_unready"), change("blocked", cause="crash_loop")]
    assert timeline(*changes, CrashLooping={"enabled": False}) == [("PodUnready", "firing", 5)]


def test_a_dead_node_pages_once_and_a_workload_only_if_it_has_no_pod_left():
    only_there = pod("mail", node="node-b")
    changes = [*healthy(*WEB, *CART, only_there), *node_dies(60, "node-b", WEB[1], CART[1], only_there)]
    workload, node = fired(*changes, change("node_silent", 200, pod=None, node="node-b"))
    assert (node["labels"]["alertname"], node["labels"]["node"]) == ("NodeNotReady", "node-b")
    assert node["annotations"]["workloads"] == "shop/Deployment/cart, shop/Deployment/mail, shop/Deployment/web"
    assert node["annotations"]["workloads_down"] == "shop/Deployment/mail"
    assert (workload["labels"]["alertname"], workload["labels"]["workload"]) == ("PodUnready", "Deployment/mail")
    assert workload["labels"][LABEL] == node["labels"][LABEL]


@pytest.mark.parametrize("node_is_late", [0, 20])
def test_a_workload_with_no_pod_left_pages_with_its_node_and_until_it_is_ready(node_is_late):
    mail = pod("mail", node="node-b")
    node = {"pod": None, "node": "node-b"}
    changes = [*healthy(mail), change("pod_unready", 60, cause="node_controller", **mail)]
    changes += [change("node_not_ready", 60 + node_is_late, **node), change("node_ready", 240, **node)]
    assert sorted(timeline(*changes, change("pod_ready", 300, **mail))) == [
        ("NodeNotReady", "firing", 3),
        ("NodeNotReady", "resolved", 4),
        ("PodUnready", "firing", 3),
        ("PodUnready", "resolved", 5),
    ]
    assert timeline(*changes, NodeNotReady={"enabled": False}) == [("PodUnready", "firing", 3)]


@pytest.mark.parametrize(
    "earlier",
    [
        [("blocked", 20, {"cause": "volume"}), ("unblocked", 22, {"cause": "volume"})],
        [("restarted", 20, {"cause": "liveness_probe", "container": "app"})],
    ],
    ids=["blockage", "kill"],
)
def test_a_fault_that_a_pod_has_recovered_from_does_not_hold_back_its_page_with_the_node(earlier):
    mail = pod("mail", node="node-b")
    changes = [change(kind, second, **fields, **mail) for kind, second, fields in earlier]
    changes += [change("pod_ready", 25, **mail), *node_dies(60, "node-b", mail)]
    rules = {"NodeNotReady": {"for": "25s"}, "KilledByLivenessProbe": {"hold": "1s"}}
    times = {each["labels"]["alertname"]: seconds(each) - T for each in fired(*changes, **rules)}
    assert times["PodUnready"] == times["NodeNotReady"]


def test_a_blockage_that_a_pod_has_recovered_from_does_not_hold_back_a_later_failure():
    mail = pod("mail")
    rules = {"PodUnready": {"for": "10s"}}
    blockage = [change("blocked", 20, cause="volume", **mail), change("unblocked", 22, cause="volume", **mail)]
    later = [change("pod_ready", 25, **mail), *fail(60, mail)]
    assert timeline(*blockage, *later, **rules) == timeline(*later, **rules) == [("PodUnready", "firing", 1)]


def test_a_workload_pages_when_its_last_pod_follows_those_of_a_dead_node():
    changes = [*healthy(*WEB), *node_dies(60, "node-b", WEB[1]), *fail(1180, WEB[0])]
    assert timeline(*changes) == [("NodeNotReady", "firing", 3), ("PodUnready", "firing", 20)]


def test_an_alert_that_fires_keeps_its_labels_when_an_incident_is_found():
    changes = [*healthy(*WEB, *CART), *fail(60, *WEB, *CART), *recover(600, *WEB, *CART)]
    found = notices(*changes, PodUnready={"for": "1s"})
    assert [each["status"] for each in found] == ["firing", "firing", "resolved", "resolved"]
    assert not any(LABEL in each["labels"] for each in found)


def test_each_default_rule_has_a_section_in_the_runbook():
    runbook = (ROOT / "docs/alerts.md").read_text()
    assert [name for name in DEFAULTS if f"\n### {name}\n" not in runbook] == []


def test_the_shipped_route_gives_one_notification_for_an_incident(outside_programs, folder):
    alone = pod("mail")
    changes = [*healthy(*WEB, *CART, *SEARCH, alone), *fail(60, *WEB, *CART, *SEARCH), *fail(900, alone)]
    alerts = [{"labels": each["labels"]} for each in fired(*changes)]
    with Receiver() as receiver, Alertmanager(folder, receiver.url, routes=[incident_route(group_wait="3s")]) as server:
        body = json.dumps(alerts).encode()
        headers = {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(f"{server.url}/api/v2/alerts", body, headers)).close()
        until(lambda: sum(len(each["alerts"]) for each in receiver.bodies("/")) >= 4, "every alert")
    assert sorted(sorted(alert["labels"]["workload"] for alert in each["alerts"]) for each in receiver.bodies("/")) == [
        ["Deployment/cart", "Deployment/search", "Deployment/web"],
        ["Deployment/mail"],
    ]
