"""Patches, `wait` and logs on a real node. A patch has worked only if the application answers afterwards."""

import json
import shlex
import urllib.request
from contextlib import suppress

import pytest

from probewatch.contracts.records import Declared, ProbeSettings
from probewatch.core.advice.origin import KINDS_THAT_TAKE_A_PATCH
from probewatch.core.advice.patches import merged
from tests.core.test_advice import HTTP, WEB, App, findings, killed_in_vain, slow_starter
from tests.servers.alerts import Receiver
from tests.servers.kubelet import IMAGE
from tests.support.assessments import fail, healthy, pod
from tests.support.commands import assert_one_line_error, probewatch
from tests.support.serving import Served
from tests.support.topics import Topics
from tests.support.waiting import until

pytestmark = pytest.mark.long
SERVE = "echo served >/tmp/ok; httpd -p {port} -h /tmp"
CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,cronjob,garbagecollector"


@pytest.fixture(scope="module", autouse=True)
def controllers(node):
    node.start_controllers(CONTROLLERS)
    node.start_scheduler()  # A DaemonSet's pods need one.


def http(port, path="/ok", **more):
    return {"httpGet": {"port": port, "path": path} | more, "periodSeconds": 5, "timeoutSeconds": 5}


def container(name, port, script=SERVE, **fields):
    command = ["sh", "-c", f"trap 'exit 0' TERM; mkdir -p /tmp; {script.format(port=port)}; sleep inf & wait"]
    return {"name": name, "image": IMAGE, "command": command, "ports": [{"name": name, "containerPort": port}]} | fields


def workload(kind, name, *containers, **pod):
    pod |= {"containers": list(containers), "dnsPolicy": "Default", "terminationGracePeriodSeconds": 1}
    labels = {"app": name}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    if kind == "StatefulSet":
        spec["serviceName"] = name
    if kind == "CronJob":
        pod["restartPolicy"] = "OnFailure"
        spec = {
            "schedule": "* * * * *",
            "concurrencyPolicy": "Forbid",
            "jobTemplate": {"spec": {"template": spec["template"]}},
        }
    group = "batch" if kind == "CronJob" else "apps"
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def answers(pod, port):
    with suppress(OSError, KeyError):
        return urllib.request.urlopen(f"http://{pod['status']['podIP']}:{port}/ok", timeout=5).read() == b"served\n"
    return False


def is_ready(pod):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", ()))


def wrongly_aimed():
    """Each container is named after its fault."""
    wrong = {
        "port": (81, http(9999)),
        "scheme": (82, http(82, scheme="HTTPS")),
        "name": (83, http("absent")),
        "protocol": (84, {"grpc": {"port": 84}, "periodSeconds": 5}),
    }
    return [
        container(name, port, readinessProbe=probe, livenessProbe=http(port)) for name, (port, probe) in wrong.items()
    ]


def findings_of(node):
    done = probewatch("advise", kubeconfig=node.kubeconfig, output="json")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_each_owner_takes_each_patch_of_an_aim_and_then_serves(node):
    # The kubelet writes only 25 Events for a pod, so each fault has a workload of its own.
    made = {}
    for kind in KINDS_THAT_TAKE_A_PATCH:
        for each in wrongly_aimed():
            name = f"{kind.lower()}-{each['name']}"
            made[f"{kind}/{name}"] = workload(kind, name, each)
            if each["name"] == "scheme":
                sidecar = each | {"restartPolicy": "Always"}
                made[f"{kind}/{name}"] = workload(kind, name, container("main", 90), initContainers=[sidecar])
    loopback = container(
        "app", 80, "mkdir /tmp/a; touch /tmp/a/ok; httpd -p 127.0.0.1:80 -h /tmp/a; httpd -p 9090 -h /tmp/a"
    )
    node.apply(
        *made.values(),
        workload("Deployment", "loopback", loopback | {"readinessProbe": http(80), "livenessProbe": http(9090)}),
    )

    def all_found():
        found = {each["workload"]: each for each in findings_of(node)}
        return found if all(found.get(name, {}).get("patch") for name in made) else None

    found = until(all_found, "a patch for each workload", 300, every=15)
    assert not found.get("Deployment/loopback", {}).get("patch")
    for name in made:
        apply_patch(node, name, found[name]["patch"], found[name]["patch_note"])
    ports = {each["name"]: each["ports"][0]["containerPort"] for each in wrongly_aimed()}
    wait_until_they_serve(node, {name.partition("/")[2]: ports[name.rpartition("-")[2]] for name in made})
    assert [each for each in findings_of(node) if each["workload"] in made] == []
    node.kubectl("delete", "deployments,statefulsets,daemonsets,cronjobs", "--all", "--wait=false")


def apply_patch(node, name, patch, note):
    node.kubectl("patch", name, "-p", json.dumps(patch))
    if name.startswith("StatefulSet/") and note:
        node.kubectl(*shlex.split(note.partition(": kubectl ")[2]), "--wait=false", "--ignore-not-found")
    if name.startswith("CronJob/"):  # Its run never ends, so the next would not begin.
        node.kubectl("delete", "jobs", "-l", f"app={name.partition('/')[2]}", "--wait=false")


def wait_until_they_serve(node, ports, is_patched=lambda pod: True):
    def unserved():
        pods = node.get("pods")["items"]
        own = {name: [pod for pod in pods if pod["metadata"]["labels"]["app"] == name] for name in ports}
        return [
            name
            for name, port in ports.items()
            if not (own[name] and all(is_patched(pod) and is_ready(pod) and answers(pod, port) for pod in own[name]))
        ]

    with suppress(AssertionError):
        until(lambda: not unserved(), "every application to answer", 240, every=5)
    assert unserved() == []


def test_each_owner_takes_each_patch_of_a_path_a_timing_or_a_limit_and_then_serves(node):
    """These findings need a long time or an outage, so their histories are made up. The patches are real."""
    patches = {kind: patches_from_made_up_histories(kind) for kind in KINDS_THAT_TAKE_A_PATCH}
    cpu = {"cpu": "250m", "memory": "32Mi"}
    probes = {"readinessProbe": http(8080, "/typo"), "livenessProbe": http(8080)}
    app = container("app", 8080, SERVE + "; touch /tmp/healthz", resources={"limits": cpu, "requests": cpu}, **probes)
    node.apply(*(workload(kind, f"{kind.lower()}-timing", app) for kind in patches))
    for kind, patch in patches.items():
        apply_patch(node, f"{kind}/{kind.lower()}-timing", patch, None)
    node.kubectl("delete", "pod", "statefulset-timing-0", "--wait=false", "--ignore-not-found")

    def is_patched(pod):
        (patched,) = pod["spec"]["containers"]
        assert pod["status"].get("qosClass") == "Guaranteed"
        return "startupProbe" in patched and "tcpSocket" in patched["livenessProbe"]

    wait_until_they_serve(node, {f"{kind.lower()}-timing": 8080 for kind in patches}, is_patched)
    node.kubectl("delete", "deployments,statefulsets,daemonsets,cronjobs", "--all", "--wait=false")


def patches_from_made_up_histories(kind):
    place = WEB | {"workload": f"{kind}/web"}
    throttled = App(place, "250m", Declared(cpu_request="250m")).turns_ready(5).times_out(100, 200, 300, 400)
    dependent = killed_in_vain(2)
    for change in (change for app in dependent for change in app.changes):
        change.workload = place["workload"]
    lost = App(place, liveness=HTTP, readiness=HTTP.model_copy(update={"path": "/typo"}))
    found = [
        *findings(lost.tell("never_ready", 30, "readiness", failure_class="http_404")),
        *findings(slow_starter(place=place, liveness=ProbeSettings(handler="exec"), readiness=HTTP)),
        *findings(slow_starter(place=place).times_out(200, 300, 400, 500)),
        *findings(throttled.tell("throttled", 130, "readiness", throttled_share=0.9)),
        *findings(*dependent, others=[*healthy(pod("cart")), *fail(480, pod("cart"))]),
    ]
    assert len(found) == 6
    assert all(each.patch for each in found)
    return merged([each.patch for each in found])


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_wait_passes_a_good_revision_and_stops_a_bad_one_with_the_way_back(node, kind):
    name = f"{kind.lower()}-gated"
    target = f"{kind.lower()}/{name}"
    quick = {"readinessProbe": http(80) | {"periodSeconds": 1}}
    node.apply(workload(kind, name, container("app", 80, **quick)))
    good = probewatch("wait", target, stable="3s", timeout="90s", kubeconfig=node.kubeconfig)
    assert good.returncode == 0, good.stdout + good.stderr
    secret = [{"name": "PASSWORD", "value": "planted-value"}]
    node.apply(workload(kind, name, container("app", 80, SERVE + "; sleep 8; rm /tmp/ok", env=secret, **quick)))
    bad = probewatch("wait", target, stable="60s", timeout="90s", kubeconfig=node.kubeconfig)
    assert bad.returncode == 1, bad.stdout + bad.stderr
    assert "command of app changed; variable PASSWORD of app was added" in bad.stdout
    assert "planted-value" not in bad.stdout
    assert f"kubectl rollout undo {target} -n default --to-revision=1" in bad.stdout
    node.kubectl("delete", target, "--wait=false")


def test_a_server_gates_and_explains_and_its_alert_has_the_last_lines(node, services):
    rules = services.folder / "config.yaml"
    rules.write_text(json.dumps({"rules": {"CrashLooping": {"for": "0s"}}}))
    with Receiver() as receiver:
        options = {"webhooks": f"{receiver.url}/hook", "alert_logs": True, "config": rules}
        server = Served(services, kubeconfig=node.kubeconfig, **options).url
        node.apply(workload("Deployment", "dies", container("app", 80, readinessProbe=http(80))))
        until(
            lambda: probewatch("wait", "deploy/dies", stable="1s", server=server).returncode == 0,
            "the gate to pass",
            120,
        )
        node.apply(
            workload(
                "Deployment",
                "dies",
                container("app", 80, "echo no database, password=hunter2; exit 3", readinessProbe=http(80)),
            )
        )
        bad = probewatch("wait", "deploy/dies", timeout="100s", server=server)
        assert bad.returncode == 1, bad.stdout + bad.stderr
        undo = "kubectl rollout undo deployment/dies -n default --to-revision=1"
        assert undo in bad.stdout

        def alert():
            return next(
                (each for each in receiver.bodies("/hook") if each["labels"]["alertname"] == "CrashLooping"), None
            )

        texts = until(alert, "the alert", 120)["annotations"]
    assert texts["logs"] == "no database, password=[redacted]"
    assert texts["rollback"] == undo
    for source in ({"server": server}, {}):
        told = probewatch("explain", "deployment/dies", logs=True, kubeconfig=node.kubeconfig, **source).stdout
        assert "no database, password=[redacted]" in told
        assert "command of app changed" in told
        assert undo in told
    node.kubectl(*shlex.split(undo)[1:])
    assert probewatch("wait", "deploy/dies", stable="1s", timeout="90s", server=server).returncode == 0
    assert_one_line_error(probewatch("wait", "deploy/absent", server=server), "was not found")


def test_kafka_gates_and_explains(node, kafka, services):
    source = Topics(kafka).options
    services.start("compactor", **source)
    services.start("collector", kubeconfig=node.kubeconfig, **source)
    quick = {"readinessProbe": http(80) | {"periodSeconds": 1}}
    node.apply(workload("Deployment", "piped", container("app", 80, **quick)))
    until(
        lambda: probewatch("wait", "deploy/piped", stable="1s", timeout="100s", **source).returncode == 0, seconds=200
    )
    node.apply(workload("Deployment", "piped", container("app", 80, "exit 3", **quick)))
    bad = probewatch("wait", "deploy/piped", stable="1s", timeout="100s", **source)
    assert bad.returncode == 1, bad.stdout + bad.stderr
    for told in (bad.stdout, probewatch("explain", "deployment/piped", **source).stdout):
        assert "command of app changed" in told
        assert "Roll back: kubectl rollout undo deployment/piped -n default --to-revision=1\n" in told
