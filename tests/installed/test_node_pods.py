"""The agent and the node's Redis, as they start, are replaced, and are used by a consumer."""

import pytest
import redis

from tests.servers.cluster import NODES
from tests.servers.programs import Process
from tests.servers.upstream import go_example
from tests.support.answers import watching_answers
from tests.support.commands import ROOT
from tests.support.release import AGENTS_ONLY, TESTED_VERSION
from tests.support.waiting import throughout, until


def is_running(pod):
    return any("running" in container["state"] for container in pod["status"].get("containerStatuses", ()))


def is_ready(pod):
    return all(container["ready"] for container in pod["status"]["containerStatuses"])


def test_a_change_of_user_keeps_the_answers_and_the_password(release, workloads):
    release.install(AGENTS_ONLY)
    pods = {f"web-{node}": node for node in NODES}
    workloads.start(*(workloads.pod(pod, node=node, readiness={}) for pod, node in pods.items()))
    for pod, node in pods.items():
        release.wait_for_state(node, pod, "ready")

    for user in (0, 65532):
        with watching_answers(release, pods) as answers:
            release.upgrade(f"--set=agent.runAsUser={user}")
            release.wait_for_rollout()
        for node in NODES:
            with pytest.raises(redis.AuthenticationError):
                redis.Redis.from_url(release.redis_url(node)).execute_command("AUTH", "agent", "")
        assert answers.given == {pod: {"ready"} for pod in pods}
        assert not release.restarted_pods()
    for pod, node in pods.items():
        workloads.fail(pod)
        release.wait_for_state(node, pod, "not ready")


def test_on_a_new_node_the_agent_waits_for_the_password(release, workloads):
    release.install(AGENTS_ONLY, {"nodeRedis": {"image": "test.local/still-being-pulled:1"}}, wait=False)

    def log():
        started = [pod for pod in release.pods("agent", "node-b") if is_running(pod)]
        return release.kubectl("logs", started[0]["metadata"]["name"]) if started else ""

    until(lambda: "waiting for the Redis's password" in log() or release.restarted_pods(), "the agent to try", every=1)
    release.upgrade("--set=nodeRedis.image=redis:7.4-alpine")
    workloads.start(workloads.pod("web", node="node-b"))
    release.wait_for_state("node-b", "web", "ready")
    assert not release.restarted_pods()


def test_the_old_agent_stays_until_the_new_one_itself_is_up(release):
    release.install(AGENTS_ONLY, {"agent": {"nodeSelector": {"kubernetes.io/hostname": "node-b"}}})
    (old,) = (pod["metadata"]["name"] for pod in release.pods("agent"))

    def agents():
        pods = {pod["metadata"]["name"]: pod for pod in release.pods("agent")}
        return pods.pop(old, None), next(iter(pods.values()), None)

    def old_one_stays():
        old_pod, new_pod = agents()
        return old_pod and "deletionTimestamp" not in old_pod["metadata"] and not is_ready(new_pod)

    # With a hundredth of a core, the new agent needs minutes to start.
    release.upgrade("--set=agent.resources.requests.cpu=10m,agent.resources.limits.cpu=10m")
    until(lambda: agents()[1] and is_running(agents()[1]), "the new agent's container", 90, every=0.5)
    throughout(old_one_stays, "the old agent works and the new one is not ready", 20, every=1)


def test_a_consumer_needs_no_cluster_name_and_is_told_of_a_wrong_one(cluster, release, workloads, tmp_path):
    release.install(AGENTS_ONLY, {"cluster": "production"})
    consumer = {"name": "router", "image": f"probewatch:{TESTED_VERSION}", "command": ["sleep", "inf"]}
    consumer["volumeMounts"] = [{"name": "probewatch", "mountPath": "/run/probewatch", "readOnly": True}]
    router = workloads.pod("router", consumer, node="node-b")
    router["spec"]["volumes"] = [{"name": "probewatch", "hostPath": {"path": "/run/probewatch"}}]
    router["spec"]["securityContext"] = {"runAsUser": 1000, "runAsGroup": 1000, "supplementalGroups": [65532]}
    workloads.start(router, workloads.pod("web", node="node-b", readiness={}))
    socket = "unix:///run/probewatch/redis.sock"
    address = cluster.get("pod/web")["status"]["podIP"]

    def advice():
        example = (ROOT / "examples/route.py").read_text()
        return cluster.kubectl("exec", "-i", "router", "--", "python", "-", socket, address, input=example)

    until(lambda: advice() == "route\n", "the example to route to the pod", 30, every=1)
    in_go = Process(
        [go_example(), release.redis_url("node-b").removeprefix("unix://"), "node-b", address], tmp_path / "go.log"
    )
    with in_go:
        until(lambda: f"{address} is ready" in in_go.output(), "the example in Go to look the pod up")
        workloads.fail("web")
        until(lambda: advice() == "avoid\n", "the example to avoid the pod", 30, every=1)
        until(lambda: f"{address} is not ready" in in_go.output(), "the example in Go to look again")
        until(lambda: "default/web changed to not ready" in in_go.output(), "the example in Go to hear of it")
    with redis.Redis.from_url(release.redis_url("node-b"), client_name="router") as plain:
        assert plain.execute_command("SELECT", 0)
        assert plain.hget("probewatch:production:pod:default/web", "state") == b"not ready"
    with pytest.raises(AssertionError, match=r"exited 3(?s:.*)nothing of the cluster staging, only of production"):
        cluster.kubectl(
            "exec", "router", "--", "probewatch", "ready", "default/web", f"--redis={socket}", "--cluster=staging"
        )
