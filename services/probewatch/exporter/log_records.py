"""Turns a change into an OTLP log record. What it is about is named by Kubernetes' semantic conventions."""

import uuid
from collections.abc import Mapping
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from probewatch.contracts.records import Change
from probewatch.contracts.text import printable
from probewatch.contracts.wording import describe, tone

CHECK = "probewatch.check"
_RESOURCE_NAMES = {
    "cluster": "k8s.cluster.name",
    "node": "k8s.node.name",
    "namespace": "k8s.namespace.name",
    "pod": "k8s.pod.name",
    "pod_uid": "k8s.pod.uid",
    "container": "k8s.container.name",
    "restart_count": "k8s.container.restart_count",
}
# The conventions have no name for a custom resource. Every workload is also in `probewatch.workload`.
_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")
_SAID_ELSEWHERE = {*_RESOURCE_NAMES, "id", "time", "labels"}
_SEVERITIES = {"bad": ("ERROR", logs_pb2.SEVERITY_NUMBER_ERROR), "doubtful": ("WARN", logs_pb2.SEVERITY_NUMBER_WARN)}
_INFO = ("INFO", logs_pb2.SEVERITY_NUMBER_INFO)


def logs_of(change: Change, stored_at: float) -> logs_pb2.ResourceLogs:
    """Raises `ValueError` for a time after the year 2554, which OTLP cannot hold."""
    severity_text, severity_number = _SEVERITIES.get(tone(change.kind), _INFO)
    details = change.model_dump(mode="json", exclude=_SAID_ELSEWHERE, exclude_none=True)
    attributes = {f"probewatch.{name}": value for name, value in details.items() if value != []}
    record = logs_pb2.LogRecord(
        time_unix_nano=_nanoseconds(change.time.timestamp()),
        observed_time_unix_nano=_nanoseconds(stored_at),
        severity_text=severity_text,
        severity_number=severity_number,
        event_name=f"probewatch.change.{change.kind}",
        body=AnyValue(string_value=_sentence(change)),
        attributes=_pairs({"log.record.uid": change.id} | attributes),
    )
    return _of_resource(_resource(change), record)


def check_logs(cluster: str, now: float) -> logs_pb2.ResourceLogs:
    """A record so plain that any receiver that works takes it."""
    severity_text, severity_number = _INFO
    record = logs_pb2.LogRecord(
        time_unix_nano=_nanoseconds(now),
        observed_time_unix_nano=_nanoseconds(now),
        severity_text=severity_text,
        severity_number=severity_number,
        event_name=CHECK,
        body=AnyValue(string_value="A change was refused, so probewatch checks whether other records are taken."),
        attributes=_pairs({"log.record.uid": uuid.uuid4().hex}),
    )
    return _of_resource({_RESOURCE_NAMES["cluster"]: cluster}, record)


def _of_resource(resource: Mapping[str, Any], record: logs_pb2.LogRecord) -> logs_pb2.ResourceLogs:
    return logs_pb2.ResourceLogs(
        resource=Resource(attributes=_pairs(resource)),
        scope_logs=[logs_pb2.ScopeLogs(scope=InstrumentationScope(name="probewatch"), log_records=[record])],
    )


def _resource(change: Change) -> dict[str, Any]:
    attributes = {name: getattr(change, field) for field, name in _RESOURCE_NAMES.items()}
    kind, _, workload = (change.workload or "").partition("/")
    if kind in _WORKLOAD_KINDS:
        attributes[f"k8s.{kind.lower()}.name"] = workload
    return attributes | {f"k8s.pod.label.{key}": value for key, value in change.labels.items()}


def _sentence(change: Change) -> str:
    what = change.kind
    if change.probe and change.kind != "restarted":  # It is the container that restarts, and not its probe.
        what = f"{change.probe} probe {what}"
    description = describe(change)
    return printable(f"{what}: {description}" if description else what)


def _nanoseconds(seconds: float) -> int:
    """A float cannot hold today's time in nanoseconds exactly, and records have only milliseconds."""
    return max(0, round(seconds * 1000)) * 1_000_000


def _pairs(values: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_any_value(value)) for key, value in values.items() if value is not None]


def _any_value(value: object) -> AnyValue:
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case list():
            return AnyValue(array_value=ArrayValue(values=map(_any_value, value)))
        case dict():
            return AnyValue(kvlist_value=KeyValueList(values=_pairs(value)))
        case _:
            return AnyValue(string_value=str(value))
