"""Writes records into the history. A repeat is dropped, and a higher revision replaces a lower one."""

from contextlib import suppress

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change, Summary, digest
from probewatch.core.advice.advisor import slowest_bound
from probewatch.core.availability.stays import NEVER
from probewatch.core.availability.units import HOUR_MS, milliseconds
from probewatch.core.problems.cluster import workload_name
from probewatch.core.selection import split_workload
from probewatch.history.backlog import Statement
from probewatch.history.database import Database, HistoryError

_HIGHEST_REVISION = 2**53
_ADD_SUMMARY = f"INSERT OR IGNORE INTO summaries VALUES (NULL{', ?' * 23})"


def add_change(database: Database, change: Change, record: bytes) -> bool:
    """Returns whether it is new."""
    ends = at = milliseconds(change.time.timestamp())
    if change.kind == "gap":
        ends += milliseconds(max(0, change.duration_seconds or 0))
    key = change.id or digest(change.pod, change.node, record)
    if not database.is_writable and _is_known(database, at, key):
        return False
    values = (*_place(change, at), key, change.kind, ends, record)
    query = "INSERT OR IGNORE INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    return database.write(Statement(query, values, at, key))


def _is_known(database: Database, at: int, key: str) -> bool:
    if key in database.backlog.ids:
        return True
    with suppress(HistoryError), database.explained():
        return bool(database.value("SELECT 1 FROM changes WHERE time = ? AND id = ?", at, key))
    return False


def end_gaps(database: Database, now: float, far_ahead: float) -> None:
    """For a clock that has been set back. A gap that it had measured cannot have lasted beyond now."""
    query = """UPDATE changes INDEXED BY changes_of_nodes SET ends = ?1,
        record = CAST(json_set(CAST(record AS TEXT), '$.duration_seconds', (?1 - time) / 1000.0) AS BLOB)
        WHERE pod IS NULL AND ends > ?2 AND time <= ?1"""
    at = milliseconds(now)
    database.write(Statement(query, (at, milliseconds(far_ahead)), at))
    query = "UPDATE blindness SET ended = ?1, stale_since = ?1 WHERE ended > ?2 AND ended != ?3 AND began <= ?1"
    database.write(Statement(query, (at, milliseconds(far_ahead), NEVER), at))


def add_summary(database: Database, summary: Summary) -> bool:
    """Returns whether it is new. An addition is kept beside the hour that it adds to."""
    at = milliseconds(summary.hour.timestamp())
    revision = _bounded(summary.revision)
    key = digest(summary.cluster, summary.pod_uid, summary.container, summary.probe, summary.addition and summary.id)
    lower = "DELETE FROM summaries WHERE time = ? AND id = ? AND revision < ?"
    database.write(Statement(lower, (at, key, revision), at))
    latency = summary.latency
    settings = (summary.probes or {}).get(summary.probe or "")
    timing = (latency.calls, latency.seconds, slowest_bound(latency)) if latency else (None, None, None)
    values = (
        *_place(summary, at),
        *(key, revision, workload_name(summary.workload, summary.pod), summary.container or "", summary.probe or ""),
        *(summary.failures, summary.flakes, summary.restarts, summary.unready_seconds, not summary.exact),
        *(*timing, settings.timeout_seconds if settings else None, summary.encode_briefly()),
    )
    return database.write(Statement(_ADD_SUMMARY, values, at))


def add_incident(database: Database, incident: Incident) -> None:
    began = milliseconds(incident.began.timestamp())
    ended = milliseconds(incident.ended.timestamp()) if incident.ended else None
    revision = _bounded(incident.revision)
    pods = _bounded(incident.pods_affected)
    query = """INSERT INTO incidents VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET revision = ?3, began = ?4, ended = ?5, pods = ?6, record = ?7 WHERE revision <= ?3"""
    values = (incident.cluster, incident.incident_id, revision, began, ended, pods, incident.encode())
    database.write(Statement(query, values, ended or began))


def add_former_pod(database: Database, change: Change) -> None:
    """A restart can be announced after the pod has gone, so the end of a pod is replaced only by another end."""
    owner = workload_name(change.workload, change.pod)
    at = milliseconds(change.time.timestamp())
    query = """INSERT INTO former_pods VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET owner = ?4, node = ?5, time = ?6, kind = ?7
        WHERE time <= ?6 AND (kind != 'gone' OR ?7 IN ('terminating', 'finished', 'gone'))"""
    values = (change.pod, change.namespace or "", change.cluster, owner, change.node, at, change.kind)
    database.write(Statement(query, values, at))


def add_rollout(database: Database, change: Change, began_at: float) -> None:
    at = milliseconds(began_at)
    values = (change.workload, change.namespace or "", change.cluster, at, change.workload_revision)
    database.write(Statement("INSERT OR IGNORE INTO rollouts VALUES (?, ?, ?, ?, ?)", values, at))


def _place(record: Change | Summary, at: int) -> tuple[object, ...]:
    kind, name = split_workload(record.workload) if record.workload else (None, None)
    return at - at % HOUR_MS, at, record.cluster, record.namespace or "", kind, name, record.pod, record.node


def _bounded(number: int) -> int:
    """The records allow any whole number there, and SQLite does not."""
    return max(0, min(number, _HIGHEST_REVISION))
