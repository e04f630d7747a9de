"""Finds workloads, pods and nodes by a part of their names."""

import heapq
from itertools import islice
from typing import NamedTuple

from probewatch.core.selection import Selection
from probewatch.history.names import FormerPod, former_pods_named
from probewatch.history.writer import HistoryWriter
from probewatch.web.answers.pods import LivePod, live_pod

MOST = 100


class FoundWorkload(NamedTuple):
    cluster: str
    namespace: str
    workload: str
    ready: int
    pods: int


class FoundNode(NamedTuple):
    cluster: str
    node: str


class Found(NamedTuple):
    """Each list has at most one more than is shown, which tells that it was cut."""

    workloads: list[FoundWorkload]
    pods: list[LivePod]
    nodes: list[FoundNode]
    former_pods: list[FormerPod]


def search(writer: HistoryWriter, text: str, within: Selection) -> Found:
    """Without a text, it lists the workloads. A pod can also be written as NAMESPACE/POD."""
    text = text.lower()
    found = Found([], [], [], [])
    namespace, _, pod_text = text.rpartition("/")
    for present in writer.presents_of(within.cluster):
        health = present.health
        cluster = present.cluster
        own = {key: each for key, each in health.workloads.items() if within.namespace in (None, each.namespace)}
        for key in heapq.nsmallest(MOST + 1, (key for key in own if text in key.lower())):
            each = own[key]
            found.workloads.append(FoundWorkload(cluster, each.namespace, each.name, each.ready, len(each.pods)))
        if not pod_text:
            continue
        workloads = (each for each in own.values() if namespace in ("", "pod", each.namespace))
        pods = ((each, pod) for each in workloads for pod in each.pods.values() if pod_text in pod.name)
        found.pods.extend(live_pod(present, *pair) for pair in islice(pods, MOST + 1))
        nodes = sorted(name for name in health.nodes if name and text.removeprefix("node/") in name.lower())
        found.nodes.extend(FoundNode(cluster, name) for name in nodes[: MOST + 1])
    if pod_text:
        alive = {(each.cluster, each.namespace, each.pod) for each in found.pods}
        former = former_pods_named(writer.database, pod_text, within, MOST + 1)
        found.former_pods.extend(
            each for each in former if each[:3] not in alive and namespace in ("", "pod", each.namespace)
        )
    found.pods.sort(key=lambda each: (each.cluster, each.namespace, each.pod))
    return found
