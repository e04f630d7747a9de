"""Says which records a person asked for. Kinds of workload may be written as kubectl accepts them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change, Output
from probewatch.contracts.times import HOUR
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.state import WorkloadHealth
from probewatch.errors import ProbewatchError

_SHORT_KINDS = {
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
    "cj": "cronjob",
    "po": "pod",
}
_WORKLOAD_KINDS = ("deployment", "statefulset", "daemonset", "replicaset", "cronjob", "job")
_LABEL = re.compile(r"\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*")

Labels = tuple[tuple[str, str], ...]


def parse_labels(selector: str | None) -> Labels:
    pairs = [_LABEL.fullmatch(each) for each in selector.split(",")] if selector else []
    if not all(pairs):
        raise ValueError("give labels as KEY=VALUE, separated by commas")
    return tuple((each[1], each[2]) for each in pairs if each)


class KindAndName(NamedTuple):
    kind: str | None  # It is in lower case and singular, or None where only a name was given.
    name: str


@lru_cache(maxsize=65536)
def split_workload(workload: str) -> KindAndName:
    if "/" not in workload:
        return KindAndName(None, workload)
    kind, _, name = workload.partition("/")
    kind = kind.lower().partition(".")[0]
    kind = _SHORT_KINDS.get(kind, kind)
    singular = kind[:-1]
    if singular in (*_WORKLOAD_KINDS, "pod"):
        kind = singular
    return KindAndName(kind, name)


class Selection(NamedTuple):
    cluster: str | None = None
    namespace: str | None = None
    pod: str | None = None
    workload: str | None = None
    node: str | None = None
    kinds: tuple[str, ...] = ()
    since: float | None = None
    until: float | None = None
    labels: Labels = ()  # They choose workloads, and so count only in a `scope`.

    @property
    def scope(self) -> "Scope":
        return Scope(self.namespace, self.workload, self.labels)

    @property
    def title(self) -> str:
        if self.pod:
            return f"{self.namespace}/{self.pod}"
        if self.workload:
            return f"{self.workload} in {self.namespace}"
        return f"node {self.node}" if self.node else f"namespace {self.namespace}"

    def has(self, record: Output) -> bool:
        wanted = (self.cluster, self.namespace, self.pod, self.node)
        actual = (record.cluster, record.namespace, record.pod, record.node)
        if any(want is not None and want != have for want, have in zip(wanted, actual, strict=True)):
            return False
        if self.workload and not _is_workload(record.workload or "", self.workload):
            return False
        if self.kinds and not (isinstance(record, Change) and record.kind in self.kinds):
            return False
        return self.is_in_time(record)

    def is_in_time(self, record: Output) -> bool:
        if isinstance(record, Change):
            start = end = record.time.timestamp()
            if record.kind == "gap":
                end += record.duration_seconds or 0
        else:
            start = record.hour.timestamp()
            end = record.hour.timestamp() + HOUR
        return end >= (self.since or 0) and (self.until is None or start < self.until)


class Rollout(NamedTuple):
    """The first pod of a new revision, which the history marks on a workload's lanes."""

    time: float
    revision: str


class Scope(NamedTuple):
    """The workloads that a person asked about. Without a namespace, it is those of every namespace."""

    namespace: str | None = None
    workload: str | None = None
    labels: Labels = ()
    labelled: frozenset[str] | None = None  # These are the keys of the workloads that have the labels.

    def within(self, health: ClusterHealth) -> "Scope":
        """Looks its labels up, which it must do before it can answer."""
        if not self.labels:
            return self
        wanted = set(self.labels)
        near = health.workloads_in(self.namespace)
        keys = (key for key, each in near.items() if wanted <= health.labels_of(each).items())
        return self._replace(labelled=frozenset(keys))

    @property
    def selector(self) -> str | None:
        return ",".join(f"{key}={value}" for key, value in self.labels) or None

    def has(self, namespace: str, workload: str) -> bool:
        if self.labels and f"{namespace}/{workload}" not in (self.labelled or ()):
            return False
        return self.namespace in (None, namespace) and (not self.workload or _is_workload(workload, self.workload))

    def workloads_of(self, health: ClusterHealth) -> Mapping[str, WorkloadHealth]:
        near = health.workloads_in(self.namespace)
        if not (self.workload or self.labels):
            return near
        return {key: each for key, each in near.items() if self.has(each.namespace, each.name)}

    def keys_among(self, keys: Iterable[str]) -> list[str]:
        """Keys have the form NAMESPACE/WORKLOAD. The namespace is compared first, as that is quick and leaves few."""
        if self == Scope():
            return list(keys)
        start = "" if self.namespace is None else f"{self.namespace}/"
        return [key for key in keys if key.startswith(start) and self.has(*key.split("/", 1))]

    def has_incident(self, incident: Incident) -> bool:
        return self == Scope() or any(self.has(each.namespace, each.workload) for each in incident.workloads)

    @property
    def in_words(self) -> str:
        names = " in ".join(filter(None, [self.workload, self.namespace and f"namespace {self.namespace}"]))
        names = " with ".join(filter(None, [names, self.selector]))
        return f" ({names})" if names else ""


def _is_workload(actual: str, wanted: str) -> bool:
    kind, name = split_workload(wanted)
    return actual.partition("/")[2] == name and kind in (None, split_workload(actual).kind)


def meanings_of(cluster: str, target: str | None, namespace: str | None, since: float | None) -> list[Selection]:
    """What the target can name, in the order to try. A namespace may itself be called `node` or `namespace`."""
    selection = select_target(cluster, target, namespace, since)
    first, _, name = (target or "").rpartition("/")
    if first in ("node", "namespace") and not namespace:
        return [Selection(cluster, first, pod=name, since=since), selection]
    return [selection]


def select_target(cluster: str, target: str | None, namespace: str | None, since: float | None) -> Selection:
    if target is None and namespace:
        return Selection(cluster, namespace, since=since)
    first, _, name = (target or "").rpartition("/")
    if not (target and name) or "/" in first or not (first or namespace):
        raise ProbewatchError(
            "name a pod as NAMESPACE/POD, a workload as deployment/NAME -n NAMESPACE, node/NAME or namespace/NAME"
        )
    if first.lower() == "node":
        return Selection(cluster, namespace, node=name, since=since)
    if first.lower() == "namespace":
        return Selection(cluster, name, since=since)
    kind = split_workload(target).kind
    if namespace and (not first or kind == "pod"):
        return Selection(cluster, namespace, pod=name, since=since)
    if namespace or kind in _WORKLOAD_KINDS:
        return Selection(cluster, namespace or "default", workload=target, since=since)
    return Selection(cluster, first, pod=name, since=since)
