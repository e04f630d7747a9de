"""`status` from a kubeconfig, beside `kubectl get --raw` and the last release: python -m bench.status (as root)

The API server is real. Its objects are written straight into etcd, which takes seconds where kubectl takes minutes.
"""

import base64
import json
import os
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from bench.measuring import compare
from bench.storm import PODS_PER_NODE
from tests.servers import images
from tests.servers.control_plane import ADDRESS, ControlPlane
from tests.servers.namespaces import Namespaces
from tests.servers.releases import python_of
from tests.support.commands import Services
from tests.support.waiting import until

REPLICAS = 10
UNREADY_EVERY = 100
WRITTEN_AT_ONCE = 100
BEGAN = datetime.fromtimestamp(time.time() - 7200, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
TEMPLATE = {
    "metadata": {"labels": {"app": "WORKLOAD", "pod-template-hash": "5d8f7c9b6d"}},
    "spec": {
        "containers": [
            {
                "name": "app",
                "image": "registry.example/shop/checkout:1.42.0",
                "ports": [{"name": "http", "containerPort": 8080}],
                "env": [{"name": f"SETTING_{number}", "value": "x" * 40} for number in range(10)],
                "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
                "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
                "livenessProbe": {"httpGet": {"path": "/live", "port": "http"}},
            }
        ]
    },
}


class Cost(NamedTuple):
    seconds: float
    memory: float


def metadata(name, workload, owner=None):
    found = {"name": name, "namespace": f"team-{workload % 200}", "uid": f"uid-{name}", "creationTimestamp": BEGAN}
    found["labels"] = {"app": f"w{workload}", "pod-template-hash": "5d8f7c9b6d"}
    if owner:
        reference = {"apiVersion": "apps/v1", "kind": owner[0], "name": owner[1], "uid": f"uid-{owner[1]}"}
        found["ownerReferences"] = [reference | {"controller": True}]
    return found


def pod(number):
    workload = number // REPLICAS
    replica_set = f"w{workload}-5d8f7c9b6d"
    is_ready = number % UNREADY_EVERY > 0
    holding = {"Initialized": True, "PodScheduled": True, "Ready": is_ready, "ContainersReady": is_ready}
    container = {"name": "app", "ready": is_ready, "started": True, "state": {"running": {"startedAt": BEGAN}}}
    container |= {"containerID": f"containerd://{number:064x}", "imageID": f"registry.example/c@sha256:{0:064x}"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata(f"{replica_set}-{number}", workload, ("ReplicaSet", replica_set)),
        "spec": TEMPLATE["spec"] | {"nodeName": f"node-{number // PODS_PER_NODE}"},
        "status": {
            "phase": "Running",
            "podIP": f"10.1.{number // 250}.{number % 250 + 1}",
            "startTime": BEGAN,
            "conditions": [
                {"type": kind, "status": str(holds), "lastTransitionTime": BEGAN} for kind, holds in holding.items()
            ],
            "containerStatuses": [container],
        },
    }


def objects(first, end):
    """Each with its folder in etcd. These are the pods of those numbers, their nodes and their controllers."""
    for number in range(first, end):
        yield "pods", pod(number)
        if number % PODS_PER_NODE == 0:
            ready = {"type": "Ready", "status": "True", "lastTransitionTime": BEGAN}
            node = {"metadata": {"name": f"node-{number // PODS_PER_NODE}"}, "status": {"conditions": [ready]}}
            yield "minions", {"apiVersion": "v1", "kind": "Node"} | node
        if number % REPLICAS == 0:
            workload = number // REPLICAS
            name = f"w{workload}"
            ready = REPLICAS - (number % UNREADY_EVERY == 0)
            common = {"apiVersion": "apps/v1", "spec": {"replicas": REPLICAS, "template": TEMPLATE}}
            common["status"] = {"replicas": REPLICAS, "updatedReplicas": REPLICAS, "readyReplicas": ready}
            yield "deployments", common | {"kind": "Deployment", "metadata": metadata(name, workload)}
            of_replica_set = metadata(f"{name}-5d8f7c9b6d", workload, ("Deployment", name))
            yield "replicasets", common | {"kind": "ReplicaSet", "metadata": of_replica_set}


def write_to_etcd(items):
    def put(folder, item):
        key = "/".join(filter(None, ["/registry", folder, item["metadata"].get("namespace"), item["metadata"]["name"]]))
        pair = {"key": key, "value": json.dumps(item)}
        return {"requestPut": {name: base64.b64encode(text.encode()).decode() for name, text in pair.items()}}

    while puts := [put(*each) for each in islice(items, WRITTEN_AT_ONCE)]:
        urllib.request.urlopen("http://127.0.0.1:2379/v3/kv/txn", json.dumps({"success": puts}).encode()).close()


def cost_of(command, exit_code, rounds):
    costs = []
    for _ in range(rounds):
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == exit_code, command
        costs.append(Cost(time.perf_counter() - began, usage.ru_maxrss / 1024))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def requests(plane):
    """The API server's own count, by verb and resource."""
    counts = Counter()
    for labels, count in re.findall(
        r"(?m)^apiserver_request_total\{(.*)\} (\d+)", plane.kubectl("get", "--raw", "/metrics")
    ):
        label = dict(re.findall(r'(\w+)="(.*?)"', labels))
        if label["verb"] == "LIST" and label["resource"] not in ("services", "leases", "endpointslices"):
            counts[label["resource"]] += int(count)
    return counts


def count_requests(plane, status):
    before = requests(plane)
    cost_of(status, 1, 1)
    print("Requests of one `status`:", dict(requests(plane) - before))
    before = requests(plane)
    with Services(plane.folder) as services:
        services.start("serve", kubeconfig=plane.kubeconfig, listen="127.0.0.1:8080", history_file=plane.folder / "db")
        time.sleep(30)
        print("Lists of `serve` in 30 s:", dict(requests(plane) - before), flush=True)


def main(pods=50_000):
    released = python_of(images.LAST_RELEASE)
    plane = ControlPlane()
    with Namespaces(ADDRESS) as host, host.network():
        plane.start_control_plane(host)
        status = [sys.executable, "-m", "probewatch", "status", f"--kubeconfig={plane.kubeconfig}"]
        as_released = [released, *status[1:]]
        write_to_etcd(objects(0, 100))
        ours = cost_of(status, 1, 9)
        compare("100 pods, to the last release", ours.seconds, cost_of(as_released, 1, 9).seconds, "s", "0.5x")
        count_requests(plane, status)

        write_to_etcd(objects(100, pods))
        last = pod(pods - 1)["metadata"]
        cached = f"/api/v1/namespaces/{last['namespace']}/pods?resourceVersion=0"
        until(lambda: last["name"] in plane.kubectl("get", "--raw", cached), "the API server's cache", 300, every=1)
        raw = cost_of(plane.kubectl_command("get", "--raw", "/api/v1/pods"), 0, 3)
        ours = cost_of(status, 1, 3)
        compare(f"{pods:,} pods, to kubectl", ours.seconds, raw.seconds, "s", "at most 4x")
        print(f"Peak RSS: {ours.memory:.0f} MiB (target: at most 300)")
        print("The last release:", cost_of(as_released, 1, 1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
