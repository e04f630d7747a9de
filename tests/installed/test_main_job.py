"""A broken readiness probe reaches every kind of user, and so does its recovery."""

import re

from tests.servers.alerts import Alertmanager, Receiver
from tests.servers.control_plane import ADDRESS
from tests.support.release import NAME, state_of
from tests.support.waiting import until


def test_a_failure_and_its_recovery_show_everywhere(cluster, release, topics, workloads, folder):
    with Receiver() as receiver, Alertmanager(folder, receiver.url, host=ADDRESS) as alertmanager:

        def notified():
            return [
                (alert["status"], alert["labels"]["workload"]) for b in receiver.bodies("/") for alert in b["alerts"]
            ]

        def described():
            return cluster.kubectl("describe", "pod", pod)

        rules = {"PodUnready": {"for": "3s", "namespaces": ["default"]}}
        release.install(topics.values, {"alerter": {"alertmanagers": [alertmanager.url]}, "config": {"rules": rules}})
        cluster.apply(workloads.deployment("shop", node="node-b", readiness={}))
        cluster.kubectl("rollout", "status", "deployment/shop")
        pod = cluster.get("pods", "--selector=app=shop")["items"][0]["metadata"]["name"]
        release.wait_for_state("node-b", pod, "ready")
        assert state_of(release.client("node-a"), pod) == "unknown"

        workloads.fail("shop")
        (failed,) = topics.wait_for("failed", pod=pod)
        assert (failed["node"], failed["workload"], failed["probe"]) == ("node-b", "Deployment/shop", "readiness")
        release.wait_for_state("node-b", pod, "not ready")
        (alert,) = until(alertmanager.firing, "the alert")
        assert (alert["labels"]["alertname"], alert["labels"]["workload"]) == ("PodUnready", "Deployment/shop")
        until(lambda: re.search("ProbeThresholdReached .* readiness failed", described()), "the Event", every=1)
        until(notified, "the page")

        workloads.mend("shop")
        topics.wait_for("passed", episode_id=failed["episode_id"])
        release.wait_for_state("node-b", pod, "ready")
        until(lambda: not alertmanager.firing(), "the alert to resolve")
        until(lambda: re.search("ProbePassed .* readiness passed", described()), "the recovery's Event", every=1)
        until(lambda: len(notified()) > 1, "the all-clear")

        assert notified() == [("firing", "Deployment/shop"), ("resolved", "Deployment/shop")]
        assert len(topics.changes("failed", pod=pod)) == 1
        assert not release.restarted_pods()
        report = release.helm("test", NAME, "--logs")
        print(report)
        assert "2 of 2 nodes have one that reports" in report
