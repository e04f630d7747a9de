"""Recognises the objects that kubectl and support bundles save, dates them, and leaves out what may be secret."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from probewatch.sources.api_server.pods import claim_volumes
from probewatch.sources.values import MALFORMED, Json, natural, parse_time

# Custom resources reuse these kinds' names, as Longhorn's `Node` does.
_OWN_GROUPS = ("", "apps", "batch", "extensions")
# The items of a `PodList` and its like have no `kind`, and a bundle may hold them in a bare array. So each kind is
# told by a field that the API server always fills in. The first row that fits counts.
_TELLING_FIELDS = (
    ("Pod", "spec", "containers"),
    ("Node", "status", "nodeInfo"),
    ("CronJob", "spec", "jobTemplate"),
    ("Job", "spec", "backoffLimit"),
    ("StatefulSet", "spec", "podManagementPolicy"),
    ("DaemonSet", "status", "desiredNumberScheduled"),
    ("Deployment", "spec", "progressDeadlineSeconds"),
)
# These say when something happened. Other times, such as a deadline or a certificate's end, can lie in the future.
_PAST_TIMES = {
    *("creationTimestamp", "time", "startTime", "completionTime", "startedAt", "finishedAt", "lastScheduleTime"),
    *("lastTransitionTime", "lastHeartbeatTime", "lastProbeTime", "lastUpdateTime", "lastObservedTime"),
    *("eventTime", "firstTimestamp", "lastTimestamp", "deprecatedFirstTimestamp", "deprecatedLastTimestamp"),
}
_NOT_DATED_BY = ("spec", "labels", "annotations", "fieldsV1")
_SECRET_OR_LARGE_LISTS = ("env", "envFrom", "command", "args", "volumes", "volumeMounts", "managedFields", "images")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # It repeats the env.


def key_pattern(keys: str) -> re.Pattern[str]:
    """Finds one of these keys in JSON or YAML, but not in JSON within a string."""
    return re.compile(rf'"(?:{keys})"\s*:|^[ -]*(?:{keys}):', re.MULTILINE)


METADATA = key_pattern("metadata")


def objects_in(entry: object) -> Iterator[Json]:
    """The entry itself, or the items of a List that was read whole."""
    items = entry.get("items") if isinstance(entry, dict) else None
    for each in items if isinstance(items, list) else [entry]:
        # What has no status is a manifest, or a Secret or the like, and says nothing of how a cluster is.
        if isinstance(each, dict) and isinstance(each.get("metadata"), dict):
            if isinstance(each.get("status"), dict) or each.get("kind") == "ControllerRevision":
                yield each


def kind_of(item: Json) -> str | None:
    """It is None for a custom resource, and for an object that does not tell."""
    if str(item.get("apiVersion") or "").rpartition("/")[0] not in _OWN_GROUPS:
        return None
    if kind := item.get("kind"):
        return str(kind)
    for kind, part, field in _TELLING_FIELDS:
        if field in (item.get(part) or ()):
            return kind
    spec = item.get("spec") or {}
    # A ReplicationController differs only in its selector, which is a plain map.
    if "template" in spec and {"matchLabels", "matchExpressions"} & set(spec.get("selector") or ()):
        return "ReplicaSet"
    if "namespace" not in item["metadata"] and item["status"].get("phase") in ("Active", "Terminating"):
        return "Namespace"
    return None


def latest_time(value: object) -> float:
    """The last time at which the object or Event shows that something happened, or 0."""
    if isinstance(value, list):
        return max(map(latest_time, value), default=0)
    if not isinstance(value, dict):
        return 0
    latest = 0.0
    for key, field in value.items():
        if isinstance(field, str):
            with suppress(*MALFORMED):
                latest = max(latest, _past_time(key, value))
        elif key not in _NOT_DATED_BY:
            latest = max(latest, latest_time(field))
    return latest


def _past_time(key: str, holder: Json) -> float:
    if key == "deletionTimestamp":  # It is the end of the grace period.
        return (parse_time(holder[key]) or 0) - natural(holder["deletionGracePeriodSeconds"])
    return (parse_time(holder[key]) or 0) if key in _PAST_TIMES else 0


def without_secrets(value: Any) -> Any:
    """It goes by keys at any depth, since pods, templates and a CronJob's template each hold containers elsewhere."""
    if isinstance(value, list):
        return [without_secrets(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, field in value.items():
        is_secret_list = key in _SECRET_OR_LARGE_LISTS and isinstance(field, list)  # A label may be named `env` too.
        if key == "httpHeaders" and field:
            kept[key] = [{"name": "[redacted]"}]
        elif key == "volumes" and is_secret_list:
            kept[key] = claim_volumes(field)
        elif not is_secret_list and key != _LAST_APPLIED:
            kept[key] = without_secrets(field)
    return kept
