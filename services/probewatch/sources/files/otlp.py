"""Turns OTLP's JSON into plain values, and the log records of the Collector's `k8s_events` receiver into Events."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from probewatch.sources.values import Json


def log_records(resource_logs: list[Json]) -> Iterator[Json]:
    """Each record's `body`, `timestamp` and `attributes`, with those of its resource."""
    for resource in resource_logs:
        shared = _pairs((resource.get("resource") or {}).get("attributes"))
        for scope in resource.get("scopeLogs") or ():
            for record in scope.get("logRecords") or ():
                nanoseconds = int(record.get("timeUnixNano") or 0) or int(record.get("observedTimeUnixNano") or 0)
                yield {
                    "timestamp": datetime.fromtimestamp(nanoseconds % 2**64 / 1e9, UTC).isoformat(),
                    "body": _plain(record.get("body")),
                    "attributes": shared | _pairs(record.get("attributes")),
                }


def as_event(record: Json) -> Json | None:
    """That receiver spreads an Event over attributes. The `k8sobjects` receiver puts it whole into the body."""
    attributes = record["attributes"]
    if "k8s.event.reason" not in attributes or "k8s.object.name" not in attributes:
        return None
    # Go prints this time as `2026-03-04 10:05:00 +0000 UTC`.
    created = "".join(str(attributes.get("k8s.event.start_time") or "").replace(" ", "T", 1).split()[:2])
    return {
        "metadata": {"name": attributes.get("k8s.event.name"), "uid": attributes.get("k8s.event.uid")},
        "involvedObject": {
            "kind": attributes.get("k8s.object.kind"),
            "namespace": attributes.get("k8s.namespace.name"),
            "name": attributes["k8s.object.name"],
            "uid": attributes.get("k8s.object.uid"),
            "fieldPath": attributes.get("k8s.object.fieldpath"),
        },
        "reason": attributes["k8s.event.reason"],
        "message": record["body"],
        "count": attributes.get("k8s.event.count"),
        "firstTimestamp": created,
        "lastTimestamp": record["timestamp"],
        "source": {"host": attributes.get("k8s.node.name")},
    }


def _pairs(pairs: list[Json] | None) -> Json:
    return {pair["key"]: _plain(pair.get("value")) for pair in pairs or ()}


def _plain(value: Json | None) -> Any:
    """An `AnyValue` has one field, which names its type, or none if it is null."""
    for kind, content in (value or {}).items():
        if kind == "kvlistValue":
            return _pairs(content.get("values"))
        if kind == "arrayValue":
            return [_plain(each) for each in content.get("values") or ()]
        return int(content) if kind == "intValue" else content
    return None
