"""The kubelet's `v1alpha1.Pods` service, whose messages are in pods.proto."""

from typing import Any

from google.protobuf import json_format

from probewatch.adapters.kubernetes import pods_pb2

LIST, GET, WATCH = (f"/v1alpha1.Pods/{method}" for method in ("ListPods", "GetPod", "WatchPods"))
ADDED = 1
MODIFIED = 2
DELETED = 3
INITIAL_SYNC_COMPLETE = 4
EVENT_TYPES = {ADDED: "ADDED", MODIFIED: "MODIFIED", DELETED: "DELETED", INITIAL_SYNC_COMPLETE: "INITIAL_SYNC_COMPLETE"}

ListPodsRequest = pods_pb2.ListPodsRequest
ListPodsResponse = pods_pb2.ListPodsResponse
GetPodRequest = pods_pb2.GetPodRequest
GetPodResponse = pods_pb2.GetPodResponse
WatchPodsRequest = pods_pb2.WatchPodsRequest
WatchPodsEvent = pods_pb2.WatchPodsEvent


def decode_pod(encoded: bytes) -> dict[str, Any]:
    """In the shape of the API server's JSON."""
    pod = json_format.MessageToDict(pods_pb2.Pod.FromString(encoded))
    spec = pod.get("spec", {})
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        for amounts in container.get("resources", {}).values():
            amounts.update({resource: quantity.get("string") for resource, quantity in amounts.items()})
        for probe in (value for key, value in container.items() if key.endswith("Probe")):
            for handler, action in probe.pop("handler", {}).items():
                if isinstance(port := action.get("port"), dict):
                    action["port"] = port.get("strVal") or port.get("intVal")
                probe[handler] = action
    return pod


def encode_pod(pod: dict[str, Any]) -> bytes:
    return bytes(json_format.ParseDict(pod, pods_pb2.Pod()).SerializeToString(deterministic=True))
