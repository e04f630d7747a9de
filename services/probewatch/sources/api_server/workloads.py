"""Reduces the controllers and Namespaces to how many pods each wants, and to what it says is wrong."""

from collections.abc import Sequence

from probewatch.contracts.text import clean_message
from probewatch.core.workloads.templates import pack
from probewatch.core.workloads.views import (
    KINDS,
    KINDS_THAT_ROLL_OUT,
    ControllersSeen,
    ControllerView,
    RevisionView,
    Said,
)
from probewatch.sources.api_server.pods import controller_of, own_annotations, workload_of_replica_set
from probewatch.sources.api_server.templates import raw_template_of, summary_of, template_of
from probewatch.sources.values import Json, OnBad, name, natural, parse_each, parse_time, text, unix_time

# For each kind, these are the fields of its status that count the pods that exist and that are ready.
_COUNTS = {"DaemonSet": ("currentNumberScheduled", "numberReady"), "Job": ("active", "ready")}
_STATUS_FIELDS = (
    *("replicas", "readyReplicas", "desiredNumberScheduled", "currentNumberScheduled", "numberReady"),
    *("active", "ready", "conditions", "lastSuccessfulTime"),
    *("observedGeneration", "updatedReplicas", "updatedNumberScheduled", "availableReplicas", "numberAvailable"),
)
_REVISION_NUMBER = "deployment.kubernetes.io/revision"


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
    template = raw_template_of(item).get("metadata") or {}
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
        template=_own_template(kind, item),
        revision=_revision_of(kind, item),
        **_progress(kind, item) if kind in KINDS_THAT_ROLL_OUT else {},
    )


def _own_template(kind: str, item: Json) -> bytes | None:
    template = template_of(item) if kind in (*KINDS_THAT_ROLL_OUT, "CronJob") else None
    if template is None:
        return None
    if owner := controller_of(item["metadata"]):
        template.managed_by = name(f"{owner['kind']}/{owner['name']}")
    spec = item.get("spec") or {}
    template.is_manual = (spec.get("updateStrategy") or {}).get("type") == "OnDelete"
    return pack(template)


def revision_rank(item: Json) -> tuple[int, float]:
    """The later of two revisions has the higher."""
    metadata = item["metadata"]
    number = item.get("revision") or (metadata.get("annotations") or {}).get(_REVISION_NUMBER) or 0
    return natural(number), parse_time(metadata.get("creationTimestamp")) or 0


def _revision_of(kind: str, item: Json) -> RevisionView | None:
    metadata = item["metadata"]
    owner = controller_of(metadata) if kind in ("ReplicaSet", "ControllerRevision") else None
    if owner is None or owner["kind"] not in KINDS_THAT_ROLL_OUT:
        return None
    labels = metadata.get("labels") or {}
    label = "pod-template-hash" if kind == "ReplicaSet" else "controller-revision-hash"
    revision = metadata["name"] if owner["kind"] == "StatefulSet" else labels.get(label)
    template = template_of(item)
    return RevisionView(*revision_rank(item), name(revision), pack(template)) if revision and template else None


def _progress(kind: str, item: Json) -> Json:
    """It is rolled out when `kubectl rollout status` would say so, apart from its pods' readiness."""
    spec = item.get("spec") or {}
    status = item.get("status") or {}
    if natural(status.get("observedGeneration") or 0) < natural(item["metadata"].get("generation") or 0):
        return {}
    wanted = _wanted(kind, spec, status) or 0
    updated = natural(status.get("updatedReplicas") or status.get("updatedNumberScheduled") or 0)
    existing = natural(status.get("replicas") or status.get("currentNumberScheduled") or 0)
    available = natural(status.get("availableReplicas") or status.get("numberAvailable") or 0)
    kept_back = natural(((spec.get("updateStrategy") or {}).get("rollingUpdate") or {}).get("partition") or 0)
    waits_to_be_available = bool(spec.get("minReadySeconds")) and available < wanted
    progressing = (each for each in status.get("conditions") or () if each["type"] == "Progressing")
    return {
        "updated": updated,
        "is_rolled_out": updated >= wanted - kept_back and existing == wanted and not waits_to_be_available,
        "progressed_at": parse_time(next((each.get("lastUpdateTime") for each in progressing), None)),
    }


def _labels_among(keys: Sequence[str], *metadatas: Json) -> dict[str, str] | None:
    """A later one's value stands."""
    labels = (each.get("labels") or {} for each in metadatas)
    return {key: name(each[key]) for each in labels for key in keys if key in each} or None


def _workload_of(kind: str, own_name: str, metadata: Json) -> str:
    owner = controller_of(metadata)
    if kind == "ReplicaSet":
        return workload_of_replica_set(own_name, metadata.get("labels") or {}) if owner else f"ReplicaSet/{own_name}"
    if owner and (kind == "ControllerRevision" or (kind, owner["kind"]) == ("Job", "CronJob")):
        return f"{name(owner['kind'])}/{name(owner['name'])}"
    return f"{kind}/{own_name}"


def _wanted(kind: str, spec: Json, status: Json) -> int | None:
    if kind in ("Job", "CronJob", "ControllerRevision"):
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
    """Leaves out what is large or may be secret. A summary stands for the pod template."""
    metadata = item["metadata"]
    template = raw_template_of(item).get("metadata") or {}
    kept = ("name", "namespace", "creationTimestamp", "deletionTimestamp", "ownerReferences", "labels", "generation")
    annotations = (own_annotations(metadata) or {}) | _only(metadata.get("annotations") or {}, [_REVISION_NUMBER])
    spec = _only(item.get("spec") or {}, ("replicas", "paused", "suspend", "updateStrategy", "minReadySeconds"))
    spec["template"] = {"metadata": {"labels": template.get("labels"), "annotations": own_annotations(template)}}
    slim = {
        "kind": kind,
        "metadata": _only(metadata, kept) | {"annotations": annotations or None},
        "spec": spec,
        "status": _only(item.get("status") or {}, _STATUS_FIELDS),
    }
    return slim | _only(item, ["revision"]) | ({} if kind == "Job" else summary_of(item))


def _only(fields: Json, names: Sequence[str]) -> Json:
    return {key: fields[key] for key in names if key in fields}
