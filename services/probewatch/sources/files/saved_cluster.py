"""Gathers saved objects and Events into the lists that an API server would have given at their latest time."""

import pickle
import tempfile
from collections import defaultdict
from typing import NamedTuple

from probewatch.errors import ProbewatchError
from probewatch.sources.api_server.pods import parse_pod
from probewatch.sources.api_server.workloads import slim_controller
from probewatch.sources.files.objects import kind_of, latest_time, without_secrets
from probewatch.sources.inputs import Lists
from probewatch.sources.values import MASKED, Json, name

MAX_OBJECTS = 500_000
STREAM_OF_KIND = {
    "Pod": "pods",
    "Node": "nodes",
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"), "workloads"),
    "ControllerRevision": "workloads",
    "Namespace": "workloads",
}


class _Version(NamedTuple):
    at: float
    item: Json


class SavedCluster:
    def __init__(self) -> None:
        self.faults: list[str] = []  # These say why it may not show all that was there.
        self._objects: dict[tuple[str, str, str], _Version] = {}
        self._at = 0.0
        # Events wait on disk, because a file that turns out to have nothing else can be larger than memory.
        self._events = tempfile.TemporaryFile()  # noqa: SIM115
        self._event_count = 0

    def close(self) -> None:
        self._events.close()

    @property
    def has_pods(self) -> bool:
        return any(kind == "Pod" for kind, _, _ in self._objects)

    @property
    def has_events(self) -> bool:
        return self._event_count > 0

    @property
    def has_objects(self) -> bool:
        return bool(self._objects)

    def add_event(self, event: Json) -> None:
        self._events.write(pickle.dumps(event))
        self._event_count += 1

    def add_object(self, item: Json, *, is_deleted: bool = False) -> bool:
        """Returns whether it is of a kind that is kept. A damaged one raises one of `values.MALFORMED`."""
        kind = kind_of(item)
        if kind is None:
            return False
        at = latest_time(item)
        self._at = max(self._at, at)
        if kind not in STREAM_OF_KIND:
            return False
        is_of_a_workload = STREAM_OF_KIND[kind] == "workloads"
        item = slim_controller(kind, item) if is_of_a_workload else without_secrets(item) | {"kind": kind}
        metadata = item["metadata"]
        namespace = name(metadata.get("namespace") or "")
        key = (kind, namespace, name(metadata["name"]))
        if kind == "Node" and MASKED in metadata["name"]:
            return False  # Nodes that are named by their addresses can no longer be told apart.
        if kind == "Pod":
            metadata.setdefault("uid", f"{namespace}/{metadata['name']}")
            parse_pod(item)  # Damage must show now, while its line is known.
        if is_deleted:
            self._objects.pop(key, None)
        elif key not in self._objects or at >= self._objects[key].at:
            self._objects[key] = _Version(at, item)
            _check_count(len(self._objects))
        return True

    def lists(self) -> Lists:
        _check_count(len(self._objects) + self._event_count)
        items = defaultdict[str, list[Json]](list)
        for (kind, _, _), version in self._objects.items():
            items[STREAM_OF_KIND[kind]].append(version.item)
        self._events.seek(0)
        at = self._at
        for _ in range(self._event_count):
            event = pickle.load(self._events)
            at = max(at, latest_time(event))
            items["events"].append(without_secrets(event) | {"kind": "Event"})
        if not at:
            raise ProbewatchError("the saved pods have no time in them. Save them whole, with `kubectl get -o yaml`.")
        return Lists(at, dict(items))


def _check_count(count: int) -> None:
    if count > MAX_OBJECTS:
        raise ProbewatchError(f"the input has more than {MAX_OBJECTS:,} objects and Events. Save fewer namespaces.")
