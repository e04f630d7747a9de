"""From the last release to this one and back, while probes fail."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Event

import pytest

from tests.installed.page import forwarded_page
from tests.servers.alerts import Alertmanager, Receiver
from tests.servers.cluster import NODES
from tests.servers.control_plane import ADDRESS
from tests.servers.images import LAST_RELEASE
from tests.support.answers import watching_answers
from tests.support.release import NAME, THIS_VERSION
from tests.support.waiting import until

FAILURES = 6
PASSES = 6


@contextmanager
def failing_again_and_again(workloads, pod):
    """Gives a list that has an item for each time that the probe failed and then passed."""
    stop = Event()
    episodes = []

    def repeat():
        while not stop.is_set():
            calls = workloads.fail(pod, FAILURES)
            until(lambda calls=calls: calls() >= FAILURES + PASSES, f"{pod} to be probed")
            episodes.append(pod)

    with ThreadPoolExecutor(1) as thread:
        repeating = thread.submit(repeat)
        try:
            yield episodes
        finally:
            stop.set()
            repeating.result()


def versions(release):
    images = (pod["spec"]["containers"][0]["image"] for pod in release.pods())
    return {image.rpartition(":")[2] for image in images if image.startswith("probewatch")}


class OnCall:
    """What people were told, through an Alertmanager, a webhook and chat."""

    def __init__(self, receiver):
        self._receiver = receiver

    def alerts(self, path):
        """For each workload, whether each alert fired or resolved."""
        told = {}
        for body in self._receiver.bodies(path):
            for alert in body.get("alerts", [body]):
                subject = alert["labels"].get("workload", alert["labels"]["alertname"]).removeprefix("Deployment/")
                told.setdefault(subject, []).append(alert["status"])
        return told

    def chat(self, workload):
        messages = (each for each in self._receiver.bodies("/chat") if workload in each["title"])
        return ["resolved" if each["type"] == "success" else "firing" for each in messages]

    def wait_for(self, workload, status):
        def is_told():
            return all(status in self.alerts(path).get(workload, ()) for path in ("/paged", "/hook"))

        until(is_told, f"the alert of {workload} to be {status}", 120, every=0.5)

    def wait_for_chat(self, workload, status):
        until(lambda: status in self.chat(workload), f"chat to call {workload} {status}", every=0.5)


@pytest.fixture
def on_call(cluster, folder):
    with Receiver(ADDRESS) as receiver, Alertmanager(folder, f"{receiver.url}/paged", host=ADDRESS) as alertmanager:
        people = OnCall(receiver)
        people.alertmanager = alertmanager
        config = {"webhooks": [f"{receiver.url}/hook"], "notify": [f"{receiver.url.replace('http', 'json')}/chat"]}
        config["rules"] = {"PodUnready": {"for": "3s", "namespaces": ["default"]}}
        people.values = {"alerter": {"alertmanagers": [alertmanager.url]}, "config": config}
        yield people


def history(page):
    reply = json.loads(page.get("api/v1/changes?namespace=default&limit=1000"))
    assert reply["next"] is None
    return reply["items"][::-1]


def sure_problems(page):
    """When each began, or None while the page is unsure."""
    reply = json.loads(page.get("api/v1/problems?namespace=default"))
    return None if reply["basis"]["unsure"] else {each["workload"]: each["since"] for each in reply["items"]}


def readiness_story(changes, workload):
    own = [each["kind"] for each in changes if each["workload"] == f"Deployment/{workload}"]
    story = [kind for kind in own if kind in ("pod_unready", "pod_ready")]
    return story[story.index("pod_unready") :] if "pod_unready" in story else []


@pytest.mark.timeout(900)
@pytest.mark.parametrize("has_kafka", [True, False], ids=["kafka", "standalone"])
def test_an_alert_fires_once_across_an_upgrade_and_the_history_is_whole(
    cluster, on_call, release, topics, workloads, folder, has_kafka
):
    shape = topics.values | {"web": {"enabled": True}} if has_kafka else {"standalone": {"enabled": True}}
    notes = release.install(shape, on_call.values, version=LAST_RELEASE)
    failing = ("earlier", "throughout", "afterwards")
    for name in (*failing, "steady"):
        cluster.apply(workloads.deployment(name, node="node-b", readiness={}))
    cluster.kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=120s")

    workloads.fail("earlier")
    on_call.wait_for("earlier", "firing")
    workloads.mend("earlier")
    on_call.wait_for("earlier", "resolved")
    workloads.fail("throughout")
    on_call.wait_for("throughout", "firing")
    on_call.wait_for_chat("throughout", "firing")
    (alert_before,) = on_call.alertmanager.firing()
    with forwarded_page(notes, cluster, folder) as page:
        problems_before = until(lambda: sure_problems(page), "the problem on the page", every=0.5)
        history_before = history(page)
    assert problems_before.keys() == {"Deployment/throughout"}
    assert readiness_story(history_before, "throughout") == ["pod_unready"]

    release.upgrade(version=THIS_VERSION)
    release.wait_for_rollout()
    assert versions(release) == {THIS_VERSION}
    with forwarded_page(notes, cluster, folder) as page:
        assert until(lambda: sure_problems(page), "the new page to be sure", 120, every=0.5) == problems_before
        # Once the new alerter has told of a new problem, it has also judged the old one.
        workloads.fail("afterwards")
        on_call.wait_for("afterwards", "firing")
        assert on_call.alerts("/paged")["throughout"] == on_call.alerts("/hook")["throughout"] == ["firing"]
        (alert,) = (each for each in on_call.alertmanager.firing() if each["labels"] == alert_before["labels"])
        assert alert["startsAt"] == alert_before["startsAt"]
        assert "probewatch_sender" in alert["annotations"]  # The new alerter has taken it over.

        for name in ("throughout", "afterwards"):
            workloads.mend(name)
            on_call.wait_for(name, "resolved")
        for name in failing:
            on_call.wait_for_chat(name, "resolved")
        until(lambda: sure_problems(page) == {}, "the page to say that all is well", every=0.5)
        if has_kafka:
            published = {each["id"] for each in topics.changes(namespace="default")}
            until(lambda: published <= {each["id"] for each in history(page)}, "every change of the topic", every=0.5)
        history_after = history(page)

    once = {name: ["firing", "resolved"] for name in failing}
    assert on_call.alerts("/paged") == on_call.alerts("/hook") == {name: on_call.chat(name) for name in failing} == once
    after = {each["id"]: each for each in history_after}
    # A record that this release serves also has its new fields.
    assert [each for each in history_before if not each.items() <= after.get(each["id"], {}).items()] == []
    stories = {name: readiness_story(history_after, name) for name in (*failing, "steady")}
    assert stories == {name: ["pod_unready", "pod_ready"] for name in failing} | {"steady": []}
    assert not release.restarted_pods()


@pytest.mark.timeout(900)
def test_an_upgrade_and_a_rollback_lose_and_double_nothing(cluster, release, topics, workloads):
    cluster.set_verbosity("node-b", 2)  # The first node stays at kubeadm's 0.
    # A flapping probe's changes would be told as one, and here each must be seen.
    release.install(topics.values_by_address, {"config": {"flap_changes": 100}}, version=LAST_RELEASE)
    pods = {f"{kind}-{node}": node for node in NODES for kind in ("steady", "stuck", "busy")}
    workloads.start(*(workloads.pod(pod, node=node, readiness={}) for pod, node in pods.items()))
    for pod, node in pods.items():
        release.wait_for_state(node, pod, "ready")
    for node in NODES:
        workloads.fail(f"stuck-{node}")
        topics.wait_for("failed", pod=f"stuck-{node}")

    with (
        failing_again_and_again(workloads, "busy-node-a") as on_first,
        failing_again_and_again(workloads, "busy-node-b") as on_second,
    ):
        with watching_answers(release, pods) as answers:
            release.upgrade(version=THIS_VERSION)
            release.wait_for_rollout()
        upgraded_at = datetime.now(UTC)
        assert versions(release) == {THIS_VERSION}
        assert not release.restarted_pods()
        for node in NODES:
            assert answers.given[f"steady-{node}"] == {"ready"}
            assert answers.given[f"stuck-{node}"] == {"not ready"}
            assert answers.given[f"busy-{node}"] == {"ready", "not ready"}

        release.helm("rollback", NAME)
        release.wait_for_rollout()
        assert versions(release) == {LAST_RELEASE}
        for node in NODES:
            release.wait_for_state(node, f"stuck-{node}", "not ready")

    for node, episodes in zip(NODES, (len(on_first), len(on_second)), strict=True):
        workloads.mend(f"stuck-{node}")
        release.wait_for_state(node, f"stuck-{node}", "ready")
        for pod, count in ((f"stuck-{node}", 1), (f"busy-{node}", episodes)):
            began = topics.changes("failed", pod=pod)[0]["time"]

            def told(pod=pod, began=began):
                return [change for change in topics.changes("failed", "passed", pod=pod) if change["time"] >= began]

            until(lambda told=told, count=count: len(told()) >= 2 * count, f"{count} episodes of {pod}", every=1)
            assert [change["kind"] for change in told()] == ["failed", "passed"] * count
    # Where the log is read, no single result is lost.
    passes = [change for change in topics.changes("passed", pod="busy-node-b") if change["failures"]]
    print("upgraded at", upgraded_at, "lower bounds:", [change["time"] for change in passes if not change["exact"]])
    logged = cluster.machines["node-b"].logged_failures("busy-node-b")
    planned = [line for line in logged if "statuscode: 503" in line]
    print("failures that were not planned:", *(line for line in logged if line not in planned), sep="\n")
    assert len(planned) == FAILURES * len(on_second)
    assert [change["failures"] for change in passes] == [FAILURES] * len(on_second)
    first_starts = [(gap["node"], gap["time"]) for gap in topics.changes("gap", cause="no_saved_state")]
    assert sorted(node for node, _ in first_starts) == sorted(NODES)
    gaps = [gap for gap in topics.changes("gap") if gap["cause"] != "no_saved_state"]
    for gap in gaps:
        print("gap:", *(gap[field] for field in ("node", "cause", "time", "duration_seconds")))
    assert all(gap["cause"] == "no_source" and gap["duration_seconds"] < 15 for gap in gaps)
    # A node's first agent sees nothing until a source has answered, which on a busy machine takes over a second.
    hand_overs = [gap for gap in gaps if (gap["node"], gap["time"]) not in first_starts]
    # With no log to catch up from, the moment between two agents is truly unseen, and a `gap` says so.
    assert all(gap["node"] == "node-a" for gap in hand_overs)

    release.helm("uninstall", NAME, "--wait")
    until(lambda: not release.pods(), "every pod to end", every=1)
    assert "probewatch" not in cluster.kubectl("get", "clusterroles,clusterrolebindings", "--output=name")
    assert "probewatch" not in release.kubectl("get", "all,configmaps,serviceaccounts,roles,pdb", "--output=name")
