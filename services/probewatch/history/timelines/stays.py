"""Keeps each pod's stays. They come from the rows of `changes`, and are checked against the present."""

from collections.abc import Iterable

from probewatch.contracts.records import Change
from probewatch.core.availability.phases import REPORT_LAG
from probewatch.core.availability.stays import (
    NEVER,
    SAME_MOMENT,
    Pod,
    Sighting,
    Stay,
    beginning_of,
    pod_of,
    problem_from,
    sighting_of,
    sightings_in,
)
from probewatch.core.availability.units import milliseconds
from probewatch.core.problems.cluster import workload_name
from probewatch.core.problems.state import PodHealth
from probewatch.core.problems.workloads import own_troubles
from probewatch.history.current_health import CurrentHealth
from probewatch.history.database import Database
from probewatch.history.timelines import reports

SETTLES_IN = REPORT_LAG  # Changes and states come by different topics, so they may differ for this long.
STAY = "uid, node, pod, revision, state, CAST(began AS INTEGER), CAST(ended AS INTEGER)"
_OF_POD = "(workload, uid, node) = (?, ?, ?)"


def stay_of(row: tuple[str, str, str, str | None, str, int, int]) -> Stay:
    return Stay(Pod(*row[:4]), *row[4:])  # type: ignore[arg-type]


def take_changes(database: Database, changes: Iterable[Change]) -> None:
    watched: dict[str, list[int]] = {}
    for change in changes:
        if _take(database, change):
            watched.setdefault(change.cluster, []).append(milliseconds(change.time.timestamp()))
    for cluster, times in watched.items():
        note_watched(database, cluster, min(times), max(times))


def _take(database: Database, change: Change) -> bool:
    """Returns whether the change shows that pods were being watched at its time."""
    if change.kind == "gap":
        began = milliseconds(change.time.timestamp())
        if (lasted := milliseconds(change.duration_seconds or 0)) > 0:
            reports.add_blindness(database, began, began + lasted, change.node or "", change.cluster)
        return True
    sightings = list(sightings_in(change))
    if not sightings:
        return False
    names = (change.cluster, change.namespace or "", workload_name(change.workload, change.pod))
    workload = id_of(database, names, may_add=sightings[0].state != "gone")
    for sighting in sightings if workload else ():
        _add(database, workload, pod_of(change), sighting)
    return change.evidence != ("Event",)  # An Event can be older than the watch that found it.


def note_watched(database: Database, cluster: str, since: int, until: int) -> None:
    database.sql.execute(
        """INSERT INTO watched VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET since = min(since, ?2), until = max(until, ?3)""",
        (cluster, since, until),
    )


def id_of(database: Database, names: tuple[str, str, str], *, may_add: bool = False) -> int:
    """It is 0 for a workload that is not known."""
    found = database.value("SELECT id FROM workloads WHERE (cluster, namespace, name) = (?, ?, ?)", *names)
    if found is None and may_add:
        found = database.sql.execute(reports.ADD_WORKLOAD, names).lastrowid
    return found or 0


def _add(database: Database, workload: int, pod: Pod, sighting: Sighting) -> None:
    sql = database.sql
    key = (workload, pod.uid, pod.node)
    query = f"SELECT {STAY} FROM stays WHERE {_OF_POD} AND began <= ? ORDER BY began DESC LIMIT 1"
    row = sql.execute(query, (*key, sighting.at + SAME_MOMENT)).fetchone()
    last = stay_of(row) if row else None
    began = beginning_of(sighting, last)
    if began is None:
        if sighting.only_after != (None,):
            _count_from(database, workload, sighting.counts_from)
        return
    if last and last.state != "gone":
        ended = last.ended
        sql.execute(f"UPDATE stays SET ended = ? WHERE {_OF_POD} AND began = ?", (began, *key, last.began))
    else:
        ended = database.value(f"SELECT min(began) FROM stays WHERE {_OF_POD} AND began > ?", *key, began) or NEVER
    if sighting.state == "gone":
        ended = began
    values = (*key, began, ended, sighting.state, pod.name, pod.revision)
    sql.execute("INSERT OR REPLACE INTO stays VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
    query = "UPDATE workloads SET stale_since = ?1 WHERE id = ?2 AND coalesce(stale_since > ?1, true)"
    sql.execute(query, (began, workload))
    _count_from(database, workload, sighting.counts_from)


def _count_from(database: Database, workload: int, time: int) -> None:
    if time != NEVER:
        database.sql.execute(
            """UPDATE workloads SET counts_from = ?1, stale_since = min(?1, coalesce(stale_since, ?1))
            WHERE id = ?2 AND coalesce(counts_from > ?1, true)""",
            (time, workload),
        )


def check(database: Database, present: CurrentHealth, key: str, *, is_final: bool) -> bool:
    """Makes a workload's open stays agree with its states, so that a lost change is not believed for ever.

    Returns False if it has left a difference that may still settle. After a final state nothing more will come.
    """
    namespace, _, name = key.partition("/")
    names = (present.cluster, namespace, name)
    health = present.health.workloads.get(key)
    workload = id_of(database, names, may_add=health is not None)
    now = milliseconds(present.assessment.now)
    settled = NEVER if is_final else now - SETTLES_IN
    reports.add_controller(database, present.health, names, present.assessment.now)
    rows = database.sql.execute(f"SELECT {STAY} FROM stays WHERE workload = ? AND ended = ?", (workload, NEVER))
    stays = {stay.pod[:2]: stay for stay in map(stay_of, rows)}
    agrees = True
    for uid, status in health.pods.items() if health else ():
        pod = Pod(uid, status.node or "", status.name, status.revision)
        agrees &= _check_pod(database, workload, pod, status, stays.pop(pod[:2], None), now, settled)
    left_at = milliseconds(health.lost_pod_at or 0) if health else 0
    for stay in stays.values():
        if max(stay.began, left_at) > settled:
            agrees = False
        else:
            _add(database, workload, stay.pod, Sighting("gone", max(stay.began, now), max(stay.began, now)))
    if health:
        due = (each for each in own_troubles(present.health, health) if each.due_at <= present.assessment.now)
        _count_from(database, workload, problem_from(due))
    return agrees


def _check_pod(
    database: Database, workload: int, pod: Pod, status: PodHealth, stay: Stay | None, now: int, settled: int
) -> bool:
    sighting = sighting_of(status, now)
    if stay is None or (stay.state == "ready") != bool(status.ready):
        changed_at = database.value(f"SELECT max(began) FROM stays WHERE {_OF_POD}", workload, pod.uid, pod.node)
        if changed_at is not None and max(changed_at, sighting.since) > settled:
            return False
        _add(database, workload, pod, sighting)
    elif not status.ready:
        _count_from(database, workload, sighting.counts_from)
    if not status.has_been_ready:  # A pod has a state from its creation, and its first change comes later.
        created = milliseconds(status.first_seen_at)
        _add(database, workload, pod, Sighting("starting", created, created, only_after=(None,)))
    return True
