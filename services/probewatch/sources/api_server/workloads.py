"""Reduces the controllers and Namespaces to how many pods each wants, and to what it says is wrong."""

from collections.abc import Sequence

from probewatch.contracts.text import clean_message
from probewatch.core.workloads.views import KINDS, ControllersSeen, ControllerView, Said
from probewatch.sources.api_server.pods import controller_of, own_annotations, workload_of_replica_set
from probewatch.sources.values import Json, OnBad, name, natural, parse_each, parse_time, text, unix_time

# For each kind, these are the fields of its status that count the pods that exist and that are ready.
_COUNTS = {"DaemonSet": ("currentNumberScheduled", "numberReady"), "Job": ("active", "ready")}
_STATUS_FIELDS = (
    *("replicas", "readyReplicas", "desiredNumberScheduled", "currentNumberScheduled", "numberReady"),
    *("active", "ready", "conditions", "lastSuccessfulTime"),
)


def workloads_seen(line: Json, label_keys: Sequence[str], on_bad: OnBad) -> ControllersSeen:
    """A list is of the line's `kind`, or else of every kind."""
    at = unix_time(line["at"])
    if line["type"] == "LISTED":
        kinds = (line["kind"],) if "kind" in line else KINDS
        return ControllersSeen(at, _parse_all(line["items"] or [], label_keys, on_bad), kinds)
    if line["type"] in ("ADDED", "MODIFIED", "DELETED"):
        return ControllersSeen(at, _parse_all([line["object"]], label_keys, on_bad), (), line["type"] == "DELETED")
    if line["type"] == "UNREADABLE":
        return ControllersSeen(at, [], (line["kind"],), are_unreadable=True)
    return ControllersSeen(at, [])


def _parse_all(items: list[Json], label_keys: Sequence[str], on_bad: OnBad) -> list[ControllerView]:
    return list(filter(None, parse_each(items, lambda item: parse_controller(item, label_keys), on_bad)))


def parse_controller(item: Json, label_keys: Sequence[str] = ()) -> ControllerView | None:
    kind = item["kind"]
    if kind not in KINDS:
        return None
    metadata = item["metadata"]
    own_name = name(metadata["name"])
    is_deleted = bool(metadata.get("deletionTimestamp"))
    if kind == "Namespace":
        marks: Json = {"annotations": own_annotations(metadata), "labels": _labels_among(label_keys, metadata)}
        return ControllerView(kind, own_name, own_name, None, is_deleted=is_deleted, **marks)
    spec = item.get("spec") or {}
    status = item.get("status") or {}
    template = _template_of(spec).get("metadata") or {}
    existing, ready = (status.get(field) or 0 for field in _COUNTS.get(kind, ("replicas", "readyReplicas")))
    unavailable = _condition(status, "Available", "False")
    complete = _condition(status, "Complete")
    return ControllerView(
        kind,
        name(metadata["namespace"]),
        own_name,
        _workload_of(kind, own_name, metadata),
        created_at=parse_time(metadata.get("creationTimestamp")) or 0,
        is_deleted=is_deleted,
        is_paused=bool(spec.get("paused") or spec.get("suspend")),
        wanted=_wanted(kind, spec, status),
        existing=len(status.get("active") or ()) if kind == "CronJob" else natural(existing),
        ready=natural(ready),
        unavailable_since=unavailable.since if unavailable else None,
        refusal=_refusal(status),
        failure=_condition(status, "Failed") if kind == "Job" else None,
        succeeded_at=complete.since if complete else parse_time(status.get("lastSuccessfulTime")),
        annotations=(own_annotations(template) or {}) | (own_annotations(metadata) or {}) or None,
        labels=_labels_among(label_keys, metadata, template),
        stalled=_condition(status, "Progressing", "False", "ProgressDeadlineExceeded"),
    )


def _labels_among(keys: Sequence[str], *metadatas: Json) -> dict[str, str] | None:
    """A later one's value stands."""
    labels = (each.get("labels") or {} for each in metadatas)
    return {key: name(each[key]) for each in labels for key in keys if key in each} or None


def _template_of(spec: Json) -> Json:
    template: Json = ((spec.get("jobTemplate") or {}).get("spec") or spec).get("template") or {}
    return template


def _workload_of(kind: str, own_name: str, metadata: Json) -> str:
    owner = controller_of(metadata)
    if kind == "ReplicaSet":
        return workload_of_replica_set(own_name, metadata.get("labels") or {}) if owner else f"ReplicaSet/{own_name}"
    if kind == "Job" and owner and owner["kind"] == "CronJob":
        return f"CronJob/{name(owner['name'])}"
    return f"{kind}/{own_name}"


def _wanted(kind: str, spec: Json, status: Json) -> int | None:
    if kind in ("Job", "CronJob"):
        return None
    if kind == "DaemonSet":
        return natural(status.get("desiredNumberScheduled") or 0)
    return 1 if spec.get("replicas") is None else natural(spec["replicas"])


def _refusal(status: Json) -> Said | None:
    """The same condition also says that a pod could not be deleted, or that the Namespace is going."""
    refusal = _condition(status, "ReplicaFailure", reason="FailedCreate")
    return None if refusal and "being terminated" in (refusal.message or "") else refusal


def _condition(status: Json, kind: str, holds: str = "True", reason: str | None = None) -> Said | None:
    for each in status.get("conditions") or ():
        if (each["type"], each.get("status")) == (kind, holds) and reason in (None, each.get("reason")):
            message = clean_message(text(each.get("message") or each.get("reason") or ""))
            return Said(parse_time(each.get("lastTransitionTime")) or 0, message or None)
    return None


def slim_controller(kind: str, item: Json) -> Json:
    """Leaves out what is large or may be secret, which is nearly all of the pod template."""
    spec = item.get("spec") or {}
    template = _template_of(spec).get("metadata") or {}
    kept = ("name", "namespace", "creationTimestamp", "deletionTimestamp", "ownerReferences", "labels")
    slim_template = {"metadata": {"labels": template.get("labels"), "annotations": own_annotations(template)}}
    return {
        "kind": kind,
        "metadata": _only(item["metadata"], kept) | {"annotations": own_annotations(item["metadata"])},
        "spec": _only(spec, ("replicas", "paused", "suspend")) | {"template": slim_template},
        "status": _only(item.get("status") or {}, _STATUS_FIELDS),
    }


def is_an_old_revision(item: Json) -> bool:
    """A Deployment keeps ten of them, so a list that kept them would take ten times the memory."""
    return item["kind"] == "ReplicaSet" and item["spec"].get("replicas") == 0 and not item["status"].get("replicas")


def _only(fields: Json, names: Sequence[str]) -> Json:
    return {key: fields[key] for key in names if key in fields}
