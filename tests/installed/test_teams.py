"""Each team hears of its own outages, and nobody hears of routine work."""

import json

from tests.servers.alerts import Receiver
from tests.servers.control_plane import ADDRESS
from tests.servers.kubelet import IMAGE
from tests.support.chart import NAMESPACE
from tests.support.commands import probewatch
from tests.support.waiting import throughout, until


def with_webhooks(cluster, *urls):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hooks", "namespace": NAMESPACE}}
    cluster.apply(secret | {"stringData": {"urls": ",".join(urls)}})
    return {"alerter": {"secret": {"name": "hooks", "webhooks": "urls"}}}


def problems(topics, *words):
    done = probewatch("status", *words, output="json", **topics.options)
    found = map(json.loads, done.stdout.splitlines())
    return {each["workload"]: each for each in found if each["namespace"] != NAMESPACE}


def owned_by(team, deployment, **annotations):
    """Only the Deployment has the label, and its pods do not."""
    deployment["metadata"] |= {"labels": {"owner": team}, "annotations": annotations}
    return deployment


def test_two_teams_get_their_own_outages_and_a_third_is_silenced(cluster, release, topics, workloads):
    with Receiver(ADDRESS) as receiver:
        routes = [{"labels": {"owner": team}, "to": f"webhook_{index}"} for index, team in enumerate(("a", "b"))]
        config = {"labels": ["owner"], "routes": routes, "rules": {"PodUnready": {"for": "3s"}}}
        hooks = with_webhooks(cluster, *(f"{receiver.url}/{path}" for path in ("a", "b", "rest")))
        release.install(topics.values, hooks, {"config": config})
        cart, pay, mail = (workloads.deployment(name, node=None, readiness={}) for name in ("cart", "pay", "mail"))
        silence = {"probewatch/silence-until": "2999-01-01T00:00:00Z"}
        cluster.apply(owned_by("a", cart), owned_by("b", pay), owned_by("c", mail, **silence))
        topics.wait_for("pod_ready", namespace="default", count=3)
        for name in ("mail", "cart", "pay"):
            workloads.fail(name)

        def told():
            labels = {path: [each["labels"] for each in receiver.bodies(f"/{path}")] for path in ("a", "b", "rest")}
            return {
                path: [e["workload"] for e in own if e.get("namespace") == "default"] for path, own in labels.items()
            }

        expected = {"a": ["Deployment/cart"], "b": ["Deployment/pay"], "rest": []}
        until(lambda: told() == expected, "each team's page", 90)
        assert list(problems(topics, "-l", "owner=a")) == ["Deployment/cart"]
        assert problems(topics)["Deployment/mail"]["silenced_until"].startswith("2999")
        cluster.kubectl("delete", "pods", "--selector=app=cart")
        throughout(lambda: told() == expected, "no other notification", 15)
        cluster.kubectl("annotate", "deployment/mail", "probewatch/silence-until-")
        until(lambda: told() == expected | {"rest": ["Deployment/mail"]}, "the page after the silence")


def cron_job(name, command):
    pod = {"restartPolicy": "OnFailure", "dnsPolicy": "Default", "volumes": [{"name": "tries", "emptyDir": {}}]}
    container = {"name": "run", "image": IMAGE, "command": ["sh", "-c", command]}
    pod["containers"] = [container | {"volumeMounts": [{"name": "tries", "mountPath": "/tries"}]}]
    spec = {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


def test_routine_work_is_no_problem_and_pages_nobody(cluster, release, topics, workloads):
    def kubectl(*words):
        assert problems(topics) == {}
        return cluster.kubectl("--namespace=routine", *words)

    def in_routine(item):
        item["metadata"]["namespace"] = "routine"
        return item

    with Receiver(ADDRESS) as receiver:
        on_first = {"nodeSelector": {"kubernetes.io/hostname": "node-a"}}
        # With these waits, any problem that lasts a moment would page.
        quick = {name: {"for": "10s"} for name in ("PodsNotCreated", "PodsEvicted", "CrashLooping", "PodUnready")}
        release.install(topics.values, with_webhooks(cluster, receiver.url), on_first, {"config": {"rules": quick}})
        rolling, recreated = (workloads.deployment(name, 2, node=None, readiness={}) for name in ("rolling", "again"))
        recreated["spec"]["strategy"] = {"type": "Recreate"}
        retries = "echo >>/tries/count; [ $(wc -l </tries/count) -ge 3 ]"
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "routine"}})
        cluster.apply(*map(in_routine, [rolling, recreated, cron_job("well", "true"), cron_job("retries", retries)]))
        try:
            for name in ("deployment/rolling", "deployment/again"):
                kubectl("rollout", "status", name)
                kubectl("set", "env", name, "VERSION=2")
                kubectl("rollout", "status", name)
            kubectl("scale", "deployment/again", "--replicas=0")
            kubectl("drain", "node-b", "--ignore-daemonsets", "--delete-emptydir-data", "--force")
            kubectl("rollout", "status", "deployment/rolling")
            until(lambda: kubectl("get", "jobs").count("Complete") >= 2, "a run of each CronJob", 180, every=2)
            until(
                lambda: "retries" in kubectl("get", "jobs", "--field-selector=status.successful=1"), "a retry", 120, 2
            )
            kubectl("delete", "namespace/routine")
            throughout(lambda: problems(topics) == {}, "no problem", 10)
        finally:
            cluster.kubectl("uncordon", "node-b")
            cluster.kubectl("delete", "namespace/routine", "--ignore-not-found", "--wait=false")
        assert [each["labels"] for each in receiver.bodies("/") if each["labels"].get("namespace") == "routine"] == []
