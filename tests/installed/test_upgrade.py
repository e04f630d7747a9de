"""From the last release to this one and back, while probes fail."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Event

import pytest

from tests.servers.cluster import NODES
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
    # Where the log is read, no single result is lost. 0.1.0 calls a count a lower bound when journald is slow.
    passes = [change for change in topics.changes("passed", pod="busy-node-b") if change["failures"]]
    print("upgraded at", upgraded_at, "lower bounds:", [change["time"] for change in passes if not change["exact"]])
    logged = cluster.machines["node-b"].logged_failures("busy-node-b")
    planned = [line for line in logged if "statuscode: 503" in line]
    print("failures that were not planned:", *(line for line in logged if line not in planned), sep="\n")
    assert len(planned) == FAILURES * len(on_second)
    assert [change["failures"] for change in passes] == [FAILURES] * len(on_second)
    gaps = topics.changes("gap")
    assert len([gap for gap in gaps if gap["cause"] == "no_saved_state"]) == len(NODES)
    # With no log to catch up from, the moment between two agents is truly unseen, and a `gap` says so.
    hand_overs = [gap for gap in gaps if gap["cause"] != "no_saved_state"]
    assert all((gap["cause"], gap["node"]) == ("no_source", "node-a") for gap in hand_overs), hand_overs
    assert all(gap["duration_seconds"] < 15 for gap in hand_overs), hand_overs

    release.helm("uninstall", NAME, "--wait")
    until(lambda: not release.pods(), "every pod to end", every=1)
    assert "probewatch" not in cluster.kubectl("get", "clusterroles,clusterrolebindings", "--output=name")
    assert "probewatch" not in release.kubectl("get", "all,configmaps,serviceaccounts,roles,pdb", "--output=name")
