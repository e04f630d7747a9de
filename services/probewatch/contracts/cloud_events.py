"""The Kafka headers that make a record a CloudEvent in binary mode, so that it can be routed without being parsed.

The compactor calls these for every record that it writes. So they build the headers directly, without the SDK.
"""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any
from urllib.parse import quote

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import NodeSummary, Summary
from probewatch.contracts.times import rfc3339

Header = tuple[str, bytes]
MAX_CHARACTERS = 512  # Kubernetes' names are shorter. Headers count toward the size that Kafka allows a record.


def change_headers(record_id: str, change: Mapping[str, Any]) -> list[Header]:
    """`change` has the record's JSON fields."""
    namespace = change["namespace"]
    return [
        *_shared(change["cluster"], "change.v1", change["kind"], namespace, change["workload"]),
        ("ce_id", record_id.encode()),
        ("ce_time", change["time"].encode()),
        ("ce_subject", _subject(namespace, change["pod"] or change["node"])),
    ]


def summary_headers(summary: Summary | NodeSummary) -> list[Header]:
    return [
        *_shared(summary.cluster, summary.schema_name, None, summary.namespace, summary.workload),
        ("ce_id", summary.id.encode()),
        ("ce_time", rfc3339(summary.hour).encode()),
        ("ce_subject", _subject(summary.namespace, summary.pod or summary.node)),
    ]


def incident_headers(incident: Incident) -> list[Header]:
    """Consumers drop a repeat by source and id. `incident_id` would make them drop every revision after the first."""
    return [
        *_shared(incident.cluster, incident.schema_name, "ended" if incident.ended else "open", None, None),
        ("ce_id", blake2b(incident.encode(), digest_size=16).hexdigest().encode()),
        ("ce_time", rfc3339(incident.ended or incident.began).encode()),
        ("ce_subject", _text(incident.incident_id)),
        ("ce_scope", _text(incident.scope)),
    ]


@lru_cache(maxsize=8192)
def _shared(
    cluster: str, schema: str, kind: str | None, namespace: str | None, workload: str | None
) -> tuple[Header, ...]:
    """These are the same for every pod of a workload."""
    headers = [
        ("ce_specversion", b"1.0"),
        ("content-type", b"application/json"),
        ("ce_source", f"/probewatch/{quote(cluster[:MAX_CHARACTERS], safe=':@')}".encode()),
        ("ce_type", _text(f"probewatch.{schema}.{kind}" if kind else f"probewatch.{schema}")),
    ]
    if namespace:
        headers.append(("ce_namespace", _text(namespace)))
    if workload:
        headers.append(("ce_workload", _text(workload)))
    return tuple(headers)


def _subject(namespace: str | None, name: str | None) -> bytes:
    return _text(f"{namespace or ''}/{name or ''}")


def _text(value: str) -> bytes:
    """CloudEvents forbids control characters. A bridge to HTTP would let a newline begin another header."""
    value = value[:MAX_CHARACTERS]
    if not value.isprintable():
        value = quote(value)
    return value.encode()
