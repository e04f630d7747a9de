"""Writes records into the history. A repeat is dropped, and a higher revision replaces a lower one."""

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change, Summary, digest
from probewatch.contracts.times import HOUR
from probewatch.core.advice.advisor import slowest_bound
from probewatch.core.problems.cluster import workload_name
from probewatch.core.selection import split_workload
from probewatch.history.database import Database, milliseconds

HOUR_MS = HOUR * 1000
_HIGHEST_REVISION = 2**53


def add_change(database: Database, change: Change, record: bytes) -> bool:
    """Returns whether it is new."""
    ends = at = milliseconds(change.time.timestamp())
    if change.kind == "gap":
        ends += milliseconds(max(0, change.duration_seconds or 0))
    values = (*_place(change, at), change.id or digest(record), change.kind, ends, record)
    query = "INSERT OR IGNORE INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    return database.sql.execute(query, values).rowcount > 0


def add_summary(database: Database, summary: Summary) -> bool:
    """Returns whether it is new. An addition is kept beside the hour that it adds to."""
    at = milliseconds(summary.hour.timestamp())
    revision = _bounded(summary.revision)
    key = digest(summary.cluster, summary.pod_uid, summary.container, summary.probe, summary.addition and summary.id)
    known = database.value("SELECT revision FROM summaries WHERE time = ? AND id = ?", at, key)
    if known is not None:
        if known >= revision:
            return False
        database.sql.execute("DELETE FROM summaries WHERE time = ? AND id = ?", (at, key))
    latency = summary.latency
    settings = (summary.probes or {}).get(summary.probe or "")
    timing = (latency.calls, latency.seconds, slowest_bound(latency)) if latency else (None, None, None)
    values = (
        *_place(summary, at),
        *(key, revision, workload_name(summary.workload, summary.pod), summary.container or "", summary.probe or ""),
        *(summary.failures, summary.flakes, summary.restarts, summary.unready_seconds, not summary.exact),
        *(*timing, settings.timeout_seconds if settings else None, summary.encode()),
    )
    database.sql.execute(f"INSERT INTO summaries VALUES (NULL{', ?' * len(values)})", values)
    return True


def add_incident(database: Database, incident: Incident) -> None:
    began = milliseconds(incident.began.timestamp())
    ended = milliseconds(incident.ended.timestamp()) if incident.ended else None
    revision = _bounded(incident.revision)
    pods = _bounded(incident.pods_affected)
    database.sql.execute(
        """INSERT INTO incidents VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET revision = ?3, began = ?4, ended = ?5, pods = ?6, record = ?7 WHERE revision <= ?3""",
        (incident.cluster, incident.incident_id, revision, began, ended, pods, incident.encode()),
    )


def add_former_pod(database: Database, change: Change) -> None:
    """A restart can be announced after the pod has gone, so the end of a pod is replaced only by another end."""
    owner = workload_name(change.workload, change.pod)
    at = milliseconds(change.time.timestamp())
    database.sql.execute(
        """INSERT INTO former_pods VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET owner = ?4, node = ?5, time = ?6, kind = ?7
        WHERE time <= ?6 AND (kind != 'gone' OR ?7 IN ('terminating', 'finished', 'gone'))""",
        (change.pod, change.namespace or "", change.cluster, owner, change.node, at, change.kind),
    )


def add_rollout(database: Database, change: Change, at: float) -> None:
    database.sql.execute(
        "INSERT OR IGNORE INTO rollouts VALUES (?, ?, ?, ?, ?)",
        (change.workload, change.namespace or "", change.cluster, milliseconds(at), change.workload_revision),
    )


def _place(record: Change | Summary, at: int) -> tuple[object, ...]:
    kind, name = split_workload(record.workload) if record.workload else (None, None)
    return at - at % HOUR_MS, at, record.cluster, record.namespace or "", kind, name, record.pod, record.node


def _bounded(number: int) -> int:
    """The records allow any whole number there, and SQLite does not."""
    return max(0, min(number, _HIGHEST_REVISION))
