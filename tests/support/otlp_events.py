"""Events as the OpenTelemetry Collector's two receivers for them make them into logs, in OTLP JSON."""

from datetime import datetime


def _any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def _pairs(values):
    return [{"key": key, "value": _any_value(value)} for key, value in values.items()]


def _logs(resource, record):
    return {"resourceLogs": [{"resource": {"attributes": _pairs(resource)}, "scopeLogs": [{"logRecords": [record]}]}]}


def _nanoseconds(event):
    return f"{datetime.fromisoformat(event['lastTimestamp']).timestamp():.0f}000000000"


def from_k8sobjects(event):
    """In watch mode the body is the watch's whole line."""
    record = {
        "observedTimeUnixNano": _nanoseconds(event),
        "body": _any_value({"type": "ADDED", "object": event}),
        "attributes": _pairs({"k8s.resource.name": "events", "event.domain": "k8s"}),
    }
    return _logs({"k8s.namespace.name": event["metadata"]["namespace"]}, record)


def from_k8s_events(event):
    """The body is only the message, and the rest is spread over attributes."""
    about = event["involvedObject"]
    resource = {f"k8s.object.{field.lower()}": about[field] for field in ("kind", "name", "uid", "fieldPath")}
    attributes = {
        "k8s.event.reason": event["reason"],
        "k8s.event.action": "",
        "k8s.event.start_time": datetime.fromisoformat(event["firstTimestamp"]).strftime("%F %T +0000 UTC"),
        "k8s.event.name": event["metadata"]["name"],
        "k8s.event.uid": f"uid-{event['metadata']['name']}",
        "k8s.namespace.name": about["namespace"],
        "k8s.event.count": event["count"],
    }
    record = {
        "timeUnixNano": _nanoseconds(event),
        "severityNumber": 13,
        "severityText": "Warning",
        "body": _any_value(event["message"]),
        "attributes": _pairs(attributes),
    }
    return _logs(resource | {"k8s.node.name": event["source"]["host"]}, record)
