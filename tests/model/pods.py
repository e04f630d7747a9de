"""The model's pods, containers and probes, and the Pod objects that the API server would hold for them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

# Beside True and False, a plan may hold these results.
TIMEOUT = "timeout"
ERROR = "error"
RESTARTING_ALL = "RestartingAllContainers"


def stamp(at):
    return datetime.fromtimestamp(int(at), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def plan(text):
    """One letter for each call: Success, Failure, Timeout or Error."""
    return iter([{"S": True, "F": False, "T": TIMEOUT, "E": ERROR}[letter] for letter in text])


@dataclass
class Probe:
    kind: str
    plan: object  # An iterator of results. The probe passes once it has run out.
    threshold: int = 3
    success_threshold: int = 1
    period: int = 1
    timeout: int = 1
    initial_delay: int = 0
    slowness: float = 0  # A call that does not time out takes up to this share of the timeout.
    result: bool | None = None  # The kubelet's verdict, which its restart resets.
    truth: bool = False  # What a kubelet that never restarted would say.
    is_cached: bool = False  # The kubelet has a verdict, so it logs only another one.
    last: bool | None = None
    streak: int = 0
    on_hold: bool = False
    container_id: str | None = None
    turn: int = 0
    busy_until: float = 0


@dataclass
class Container:
    name: str
    probes: list
    sidecar: bool = False
    id: str | None = None
    started_at: float = 0
    running: bool = False
    restarts: int = 0
    exits: list = field(default_factory=list)
    doomed_by: str | None = None
    flicker: bool = False  # A restarted kubelet of 1.34 or earlier calls it ready, since it has no prober yet.
    noted: tuple = (0, False)  # When `truly_ready` last changed, and to what.
    counts_as_started: bool = False  # It does so without a startup probe's result.

    def passes(self, kind):
        return all(p.result and p.container_id == self.id for p in self.probes if p.kind == kind)

    @property
    def started(self):
        return self.running and (self.flicker or self.counts_as_started or self.passes("startup"))

    @property
    def ready(self):
        return self.started and (self.flicker or self.passes("readiness"))

    @property
    def truly_ready(self):
        return self.running and all(probe.truth for probe in self.probes if probe.kind != "liveness")


@dataclass
class Pod:
    name: str
    containers: list
    uid: str = ""
    created_at: float = 0
    ready: bool = False
    ready_since: float = 0
    terminating_since: float | None = None
    deleted: bool = False
    address: str = ""
    reported: str = ""
    noted: tuple = (0, False)
    stateful_set: str | None = None

    @property
    def truly_ready(self):
        return self.terminating_since is None and all(container.truly_ready for container in self.containers)


def pod_object(pod, node, version):
    condition = {"status": str(pod.ready), "lastTransitionTime": stamp(pod.ready_since)}
    metadata = {"name": pod.name, "namespace": "default", "uid": pod.uid, "resourceVersion": str(version)}
    metadata["creationTimestamp"] = stamp(pod.created_at)
    if pod.stateful_set:
        metadata["ownerReferences"] = [{"kind": "StatefulSet", "name": pod.stateful_set, "controller": True}]
    if pod.terminating_since is not None:
        metadata |= {"deletionTimestamp": stamp(pod.terminating_since + 30), "deletionGracePeriodSeconds": 30}
    sidecars = [container for container in pod.containers if container.sidecar]
    others = [container for container in pod.containers if not container.sidecar]
    return {
        "metadata": metadata,
        "spec": {
            "nodeName": node,
            "initContainers": [_spec(container) | {"restartPolicy": "Always"} for container in sidecars],
            "containers": [_spec(container) for container in others],
        },
        "status": {
            "phase": "Running",
            "podIP": pod.address,
            "conditions": [condition | {"type": kind} for kind in ("Ready", "ContainersReady")],
            "initContainerStatuses": [_status(container) for container in sidecars],
            "containerStatuses": [_status(container) for container in others],
        },
    }


def _spec(container):
    return {"name": container.name, "image": "shop:1"} | {
        f"{probe.kind}Probe": {
            "httpGet": {},
            "failureThreshold": probe.threshold,
            "successThreshold": probe.success_threshold,
            "periodSeconds": probe.period,
            "timeoutSeconds": probe.timeout,
            "initialDelaySeconds": probe.initial_delay,
        }
        for probe in container.probes
    }


def _status(container):
    exits = list(container.exits)
    container_id = container.id
    if container.running:
        state = {"running": {"startedAt": stamp(container.started_at)}}
    elif exits and exits[-1].get("reason") == RESTARTING_ALL:  # The container has been removed, with its ID.
        state = {"waiting": {"reason": RESTARTING_ALL}}
        container_id = None
    elif exits:
        state = {"terminated": exits.pop()}
    else:
        state = {"waiting": {"reason": "ContainerCreating"}}
    status = {"name": container.name, "ready": container.ready, "started": container.started, "state": state}
    status |= {"restartCount": container.restarts, "lastState": {"terminated": exits[-1]} if exits else {}}
    return status | ({"containerID": f"test://{container_id}"} if container_id else {})
