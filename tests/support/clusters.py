"""Made-up clusters, as the objects that an API server would send, run through the whole pipeline with no server.

Times are seconds since the story began.
"""

from probewatch.alerter.dry_run import DryRun
from probewatch.contracts.times import rfc3339, to_datetime
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.observations import PodsAlive
from probewatch.embedded.batching import Batching
from probewatch.embedded.pipeline import Pipeline
from probewatch.settings import Settings
from probewatch.sources.api_server.nodes import nodes_seen
from probewatch.sources.api_server.watch_lines import events_seen, pod_observation
from probewatch.sources.api_server.workloads import workloads_seen
from tests.model.simulation import TEN_O_CLOCK

LONG_AGO = -86400
PROBE = {"httpGet": {"path": "/ready", "port": 80}, "periodSeconds": 2}


def stamp(second):
    return rfc3339(to_datetime(int(TEN_O_CLOCK + second)))


def condition(kind, holds, since, **more):
    return {"type": kind, "status": str(holds), "lastTransitionTime": stamp(since)} | more


def running(since, *, ready=True, name="app", **more):
    state = {"running": {"startedAt": stamp(since)}}
    status = {"name": name, "ready": ready, "started": True, "restartCount": 0, "state": state}
    return status | {"containerID": f"containerd://{name}-{since}"} | more


def waiting(reason, message=None, name="app"):
    return {"name": name, "ready": False, "state": {"waiting": {"reason": reason, "message": message}}}


def ended(began, until, code, reason="Error", name="app"):
    instance = f"containerd://{name}-{began}"
    times = {"startedAt": stamp(began), "finishedAt": stamp(until)}
    state = {"terminated": {"exitCode": code, "reason": reason, "containerID": instance} | times}
    return {"name": name, "ready": False, "containerID": instance, "state": state}


def pod(name, *containers, owner="Deployment", created=LONG_AGO, since=None, revision="bbbbb", **parts):
    """Its workload is the part of its name before the last dash. `parts` adds to its metadata, spec or status."""
    workload = name.rpartition("-")[0]
    containers = containers or [running(created)]
    labels = {"pod-template-hash": revision}
    if owner == "Deployment":
        owned_by = {"kind": "ReplicaSet", "name": f"{workload}-{revision}"}
    else:
        owned_by = {"kind": owner, "name": workload}
    metadata = {"name": name, "uid": name, "namespace": "shop", "creationTimestamp": stamp(created), "labels": labels}
    metadata["ownerReferences"] = [owned_by | {"controller": True}]
    specs = [{"name": each["name"], "image": "app:1", "readinessProbe": PROBE} for each in containers]
    is_ready = all(each["ready"] for each in containers)
    status = {
        "phase": "Running" if any("containerID" in each for each in containers) else "Pending",
        "podIP": "10.0.0.1",
        "containerStatuses": list(containers),
        "conditions": [
            condition(kind, is_ready, created if since is None else since) for kind in ("Ready", "ContainersReady")
        ],
    }
    return {
        "kind": "Pod",
        "metadata": metadata | parts.get("metadata", {}),
        "spec": {"nodeName": "node-a", "containers": specs} | parts.get("spec", {}),
        "status": status | parts.get("status", {}),
    }


def unready_pod(name, since, **options):
    return pod(name, running(options.get("created", LONG_AGO), ready=False), since=since, **options)


def controller(name, wanted=1, ready=None, kind="Deployment", annotations=None, labels=None, **parts):
    ready = wanted if ready is None else ready
    metadata = {"name": name, "namespace": "shop", "creationTimestamp": stamp(LONG_AGO)}
    metadata |= {"annotations": annotations, "labels": labels}
    return {
        "kind": kind,
        "metadata": metadata | parts.get("metadata", {}),
        "spec": {"replicas": wanted} | parts.get("spec", {}),
        "status": {"replicas": ready, "readyReplicas": ready} | parts.get("status", {}),
    }


def template(*containers, **spec):
    return {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": list(containers)} | spec}


def revision(name, number, of, wanted=1, ready=None, created=LONG_AGO):
    """The ReplicaSet of the Deployment `web` that has the template `of`."""
    metadata = {"creationTimestamp": stamp(created)}
    metadata["ownerReferences"] = [{"kind": "Deployment", "name": "web", "controller": True}]
    marks = {"annotations": {"deployment.kubernetes.io/revision": str(number)}, "labels": {"pod-template-hash": name}}
    parts = {"metadata": metadata, "spec": {"template": of}, "status": {"replicas": wanted}}
    return controller(f"web-{name}", wanted, ready, "ReplicaSet", **marks, **parts)


def deployment(of, wanted=1, ready=None, updated=None, existing=None, **metadata):
    status = {"updatedReplicas": wanted if updated is None else updated, "replicas": existing or wanted}
    return controller("web", wanted, ready, spec={"template": of}, status=status, metadata=metadata)


def namespace(name="shop", **metadata):
    return {"kind": "Namespace", "metadata": {"name": name} | metadata, "status": {}}


def node(name="node-a", *, ready=True, since=LONG_AGO, annotations=None, **spec):
    said = condition("Ready", ready, since, message=None if ready else "Kubelet stopped posting node status.")
    metadata = {"name": name, "annotations": annotations}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": {"conditions": [said]}}


def event(reason, about, message, second, *, first=None, by="kubelet", count=1):
    """`about` is KIND/NAME."""
    kind, _, name = about.partition("/")
    return {
        "kind": "Event",
        "metadata": {"name": f"{name}.{reason}", "namespace": "shop"},
        "involvedObject": {"kind": kind, "name": name, "uid": name, "fieldPath": "spec.containers{app}"},
        "reason": reason,
        "message": message,
        "count": count,
        "firstTimestamp": stamp(second if first is None else first),
        "lastTimestamp": stamp(second),
        "source": {"component": by, "host": "node-a" if by == "kubelet" else ""},
    }


def _fail(reason):
    raise AssertionError(reason)


class Cluster:
    """It begins with a list of the objects. `alerts` and `problems` say what probewatch has made of it so far."""

    def __init__(self, *objects, **settings):
        self.settings = Settings(**settings)
        self.second = 0
        self.assessment = Assessment(CorrelationState("default"), "a test", advice_since=0)
        self.pipeline = Pipeline(self.settings, self.assessment)
        self.alerter = DryRun(self.settings)
        self.pipeline.listeners.append(self.alerter.step)
        self._batching = Batching("default", "epoch", None)
        for stream in ("workloads", "Pod", "Node", "Event"):
            items = [each for each in objects if _stream_of(each) == stream]
            if items or stream != "workloads":
                self._feed(stream, {"type": "LISTED", "items": items})

    @property
    def now(self):
        return TEN_O_CLOCK + self.second

    def at(self, second, *objects, deleted=()):
        """Lets the time pass, and then changes the objects."""
        while self.second < second:
            self.second = min(second, self.second + 5)
            self._apply(PodsAlive(self.now))
        for each in objects:
            self._feed(_stream_of(each), {"type": "MODIFIED", "object": each})
        for each in deleted:
            self._feed(_stream_of(each), {"type": "DELETED", "object": each})
        return self

    def problems(self):
        return self.assessment.problems()

    def findings(self):
        return self.assessment.findings()

    def reasons(self):
        return [(each.workload, each.reason) for each in self.problems()]

    def incidents(self):
        return self.assessment.incidents(0)

    def alerts(self):
        """Each is its status, name and severity."""
        told = (each for each in self.alerter.notices() if each["status"] != "pending")
        return [(each["status"], each["labels"]["alertname"], each["labels"]["severity"]) for each in told]

    def _feed(self, stream, line):
        line = line | {"at": self.now}
        if stream == "Pod":
            self._apply(pod_observation(line, self.settings.labels, _fail))
        elif stream == "workloads":
            self._apply(workloads_seen(line, self.settings.labels, _fail))
        else:
            self._apply({"Node": nodes_seen, "Event": events_seen}[stream](line, _fail))

    def _apply(self, item):
        for batch in self._batching.feed(item):
            batch.replay = "story"
            self.pipeline.feed(batch, self.now)
        self.pipeline.pass_on([], self.now)
        self.pipeline.advance(self.now)


def _stream_of(item):
    return item["kind"] if item["kind"] in ("Pod", "Node", "Event") else "workloads"
