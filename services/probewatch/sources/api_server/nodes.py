"""Reduces the lines of a watch of Nodes to whether each is ready."""

from typing import NamedTuple

from probewatch.contracts.batches import Transition
from probewatch.contracts.text import clean_message
from probewatch.sources.api_server.pods import own_annotations
from probewatch.sources.values import Json, OnBad, name, parse_each, parse_time, text, unix_time

_REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")


class NodeView(NamedTuple):
    name: str
    is_ready: bool | None = None  # It is None until the kubelet or the node controller has said.
    since: float | None = None
    message: str | None = None
    cause: str | None = None  # One that is not ready may have been `cordoned`, or be `being_removed`.
    annotations: dict[str, str] | None = None

    def transition(self, at: float) -> Transition:
        time = min(self.since or at, at)
        if self.is_ready:
            return Transition(kind="node_ready", time=time, annotations=self.annotations)
        return Transition(
            kind="node_not_ready", time=time, message=self.message, cause=self.cause, annotations=self.annotations
        )


class NodesSeen(NamedTuple):
    at: float
    nodes: list[NodeView]
    deleted: str | None = None


def nodes_seen(line: Json, on_bad: OnBad) -> NodesSeen:
    at = unix_time(line["at"])
    match line["type"]:
        case "LISTED":
            return NodesSeen(at, parse_each(line["items"] or (), _parse_node, on_bad))
        case "ADDED" | "MODIFIED":
            return NodesSeen(at, parse_each([line["object"]], _parse_node, on_bad))
        case "DELETED":
            return NodesSeen(at, [], name(line["object"]["metadata"]["name"]))
    return NodesSeen(at, [])


def _parse_node(node: Json) -> NodeView:
    node_name = name(node["metadata"]["name"])
    annotations = own_annotations(node["metadata"])
    for condition in (node.get("status") or {}).get("conditions") or ():
        if condition["type"] == "Ready":
            since = parse_time(condition.get("lastTransitionTime"))
            message = text(condition.get("message") or "")
            is_ready = condition["status"] == "True"
            cause = None if is_ready else _intent_behind(node)
            return NodeView(node_name, is_ready, since, clean_message(message) or None, cause, annotations)
    return NodeView(node_name)


def _intent_behind(node: Json) -> str | None:
    spec = node.get("spec") or {}
    has_a_removal_taint = any(taint.get("key") in _REMOVAL_TAINTS for taint in spec.get("taints") or ())
    if has_a_removal_taint or node["metadata"].get("deletionTimestamp"):
        return "being_removed"
    return "cordoned" if spec.get("unschedulable") else None
