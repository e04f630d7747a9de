"""Small records for tests."""

from probewatch.contracts.batches import Batch, PodName, Transition
from probewatch.contracts.bundles import ForwardedState, StateBundle
from probewatch.contracts.readiness import Answer, Entry, Snapshot
from probewatch.contracts.records import Change
from probewatch.contracts.times import to_datetime
from tests.model.simulation import TEN_O_CLOCK


def change(kind, second=0, pod="web-1", **fields):
    place = {"namespace": "shop", "pod": pod, "pod_uid": f"uid-{pod}", "workload": "Deployment/web"} if pod else {}
    fields = {"cluster": "default", "node": "node-a", "time": to_datetime(TEN_O_CLOCK + second)} | place | fields
    return Change(kind=kind, **fields).sealed()


def bundle_of(sequence, *updates, known_until=None, sender="one"):
    states = [ForwardedState(key.encode().decode(), at, record) for key, record, at in updates]
    return StateBundle(sender, sequence, states, known_until)


def batch(sequence, at, *kinds, node="node-a", **fields):
    transitions = [Transition(kind=kind, time=at, pod_uid="uid-web") for kind in kinds]
    defaults = {"cluster": "default", "source": "agent", "epoch": "one", "transitions": transitions}
    defaults["pods"] = {"uid-web": PodName(namespace="shop", name="web")}
    return Batch(node=node, sequence=sequence, watermark=at, **defaults | fields)


def entry(name, at, state="ready", uid=None, ip="10.0.0.7", created=1, owns_ips=True, node="node-a"):
    answer = Answer(
        state=state, reason="", node=node, namespace="shop", pod=name, pod_uid=uid or f"uid-{name}", ips=(ip,)
    )
    return Entry(answer=answer, confirmed=at, created=created, owns_ips=owns_ips)


def snapshot(version, at, *entries, node="node-a", cluster="default"):
    return Snapshot(cluster=cluster, node=node, version=version, sent=at, entries=list(entries))


def event(
    message="Readiness probe failed: timeout", name="web.1", count=1, first="10:05:00", last="10:09:00", **fields
):
    about = {"kind": "Pod", "namespace": "shop", "name": "web", "uid": "uid-web", "fieldPath": "spec.containers{app}"}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": "shop"},
        "involvedObject": about,
        "reason": "Unhealthy",
        "message": message,
        "count": count,
        "firstTimestamp": f"2026-03-04T{first}Z",
        "lastTimestamp": f"2026-03-04T{last}Z",
        "source": {"component": "kubelet", "host": "node-a"},
    } | fields
