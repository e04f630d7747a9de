"""Finds pods and nodes by a part of their names."""

from itertools import islice
from typing import NamedTuple

from probewatch.core.selection import Selection
from probewatch.history.names import FormerPod, former_pods_named
from probewatch.history.writer import HistoryWriter
from probewatch.web.answers.pods import LivePod, live_pod

MOST = 100


class FoundNode(NamedTuple):
    cluster: str
    node: str


class Found(NamedTuple):
    """Each list has at most one more than is shown, which tells that it was cut."""

    pods: list[LivePod]
    nodes: list[FoundNode]
    former_pods: list[FormerPod]


def search(writer: HistoryWriter, text: str, within: Selection) -> Found:
    """A pod can also be written as NAMESPACE/POD or pod/POD, and a node as node/NODE."""
    found = Found([], [], [])
    namespace, _, part = text.lower().rpartition("/")
    if not part:
        return found
    if namespace in ("pod", "pods", "po"):
        namespace = ""
    for present in writer.presents_of(within.cluster):
        health = present.health
        near = health.workloads_in(within.namespace).values()
        workloads = (each for each in near if namespace in ("", each.namespace))
        pods = ((each, pod) for each in workloads for pod in each.pods.values() if part in pod.name)
        found.pods.extend(live_pod(present, *pair) for pair in islice(pods, MOST + 1))
        nodes = sorted(name for name in health.nodes if name and text.lower().removeprefix("node/") in name.lower())
        found.nodes.extend(FoundNode(present.cluster, name) for name in nodes[: MOST + 1])
    if within.namespace is None or namespace in ("", within.namespace):
        alive = {(each.cluster, each.namespace, each.pod) for each in found.pods}
        within = within._replace(namespace=namespace or within.namespace)
        former = former_pods_named(writer.database, part, within, MOST + 1)
        found.former_pods.extend(each for each in former if each[:3] not in alive)
    found.pods.sort(key=lambda each: (each.cluster, each.namespace, each.pod))
    return found
