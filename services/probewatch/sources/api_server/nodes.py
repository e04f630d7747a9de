"""Reduces the lines of a watch of Nodes to whether each is ready."""

from typing import NamedTuple

from probewatch.contracts.batches import Transition
from probewatch.contracts.text import clean_message
from probewatch.sources.values import Json, OnBad, name, parse_each, parse_time, text, unix_time


class NodeView(NamedTuple):
    name: str
    is_ready: bool | None = None  # It is None until the kubelet or the node controller has said.
    since: float | None = None
    message: str | None = None

    def transition(self, at: float) -> Transition:
        kind = "node_ready" if self.is_ready else "node_not_ready"
        return Transition(kind=kind, time=min(self.since or at, at), message=None if self.is_ready else self.message)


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
    for condition in (node.get("status") or {}).get("conditions") or ():
        if condition["type"] == "Ready":
            since = parse_time(condition.get("lastTransitionTime"))
            message = text(condition.get("message") or "")
            return NodeView(node_name, condition["status"] == "True", since, clean_message(message) or None)
    return NodeView(node_name)
