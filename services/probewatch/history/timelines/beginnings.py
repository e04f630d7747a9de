"""Finds the changes that say how pods were at a moment, however long before it they came.

The indexes of `changes` begin with the hour, so they would have to be searched back hour by hour, through every repeat.
This one goes by the pod and the sort of change, so the last of a sort is one look-up.
"""

import zlib
from collections import defaultdict
from typing import NamedTuple

from probewatch.contracts.records import Change
from probewatch.core.availability.stays import NEVER
from probewatch.core.availability.units import milliseconds
from probewatch.core.problems.conditions import shows_departure, sort_of
from probewatch.core.selection import Selection, split_workload
from probewatch.history.database import Database
from probewatch.history.records import Place, filter_for
from probewatch.history.stored_changes import WHOLE_CHANGE, decode_stored

PODS_THINNED_AT_ONCE = 20
_OF_POD = "(pod, namespace, cluster, uid, node) = (?, ?, ?, ?, ?)"


class Beginning(NamedTuple):
    changes: list[Change]  # The oldest comes first.
    has_more_pods: bool


def add(database: Database, changes: dict[int, Change]) -> None:
    """The keys are their rows."""
    rows_of: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, change in changes.items():
        if change.pod is not None:
            names = (change.pod, change.namespace or "", change.cluster, change.pod_uid or "", change.node or "")
            rows_of[names].append(row)
    entries = []
    for key, rows in rows_of.items():
        pod = _note_pod(database, key, [changes[row] for row in rows])
        entries += [(pod, _number_of_sort(changes[row]), _time_of(changes[row]), row) for row in rows]
    database.sql.executemany("INSERT OR IGNORE INTO changes_of_pods VALUES (?, ?, ?, ?)", entries)


def _note_pod(database: Database, key: tuple[str, ...], changes: list[Change]) -> int:
    """Returns its id. The columns that have an index are written only when they change, which is seldom."""
    times = [_time_of(each) for each in changes]
    departed = min((_time_of(each) for each in changes if shows_departure(each)), default=NEVER)
    owner = next((each.workload for each in reversed(changes) if each.workload), None)
    kind, name = split_workload(owner) if owner else (None, None)
    database.sql.execute(
        """INSERT INTO pods VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?9)
        ON CONFLICT DO UPDATE SET workload_kind = coalesce(?6, workload_kind), workload = coalesce(?7, workload),
            first = min(first, ?8), departed = min(departed, ?9)
        WHERE ?8 < first OR ?9 < departed OR (?7 NOT NULL AND (?6, ?7) IS NOT (workload_kind, workload))""",
        (*key, kind, name, min(times), departed),
    )
    return int(database.value(f"UPDATE pods SET last = max(last, ?) WHERE {_OF_POD} RETURNING id", max(times), *key))


def _number_of_sort(change: Change) -> int:
    return zlib.crc32(repr(sort_of(change)).encode())


def _time_of(change: Change) -> int:
    return milliseconds(change.time.timestamp())


def before(database: Database, selection: Selection, place: Place, most_pods: int) -> Beginning:
    """The last change of each sort. Of too many pods, it takes those that have changed most lately."""
    wanted = filter_for(selection._replace(kinds=()))
    there_at = 0 if selection.pod else place.time  # A pod that is asked for by name is known even after it has left.
    query = f"SELECT id FROM pods WHERE +first <= ? AND departed >= ? {wanted.where} ORDER BY last DESC LIMIT ?"
    pods = [pod for (pod,) in database.sql.execute(query, (place.time, there_at, *wanted.values, most_pods + 1))]
    found = (row for pod in pods[:most_pods] for row in _last_of_each_sort(database, pod, place))
    return Beginning([decode_stored(record) for _, _, record in sorted(found)], len(pods) > most_pods)


def _last_of_each_sort(database: Database, pod: int, place: Place) -> list[tuple[int, int, bytes]]:
    next_sort = "SELECT min(sort) FROM changes_of_pods WHERE pod = ?1"
    query = f"""WITH RECURSIVE sorts (number) AS (
            SELECT ({next_sort}) UNION ALL SELECT ({next_sort} AND sort > number) FROM sorts WHERE number NOT NULL
        ) SELECT time, row, {WHOLE_CHANGE} FROM sorts JOIN changes ON row = (
            SELECT row FROM changes_of_pods WHERE (pod, sort) = (?1, number) AND (time, row) < (?2, ?3)
            ORDER BY time DESC, row DESC LIMIT 1
        )"""
    return database.sql.execute(query, (pod, *place)).fetchall()


def thin_some(database: Database, limit: int) -> bool:
    """Forgets the changes of a few pods that are older than the limit. Returns whether there were any."""
    sql = database.sql
    pods = sql.execute("SELECT id FROM pods WHERE first < ? LIMIT ?", (limit, PODS_THINNED_AT_ONCE)).fetchall()
    for (pod,) in pods:
        sql.execute("DELETE FROM changes_of_pods WHERE pod = ? AND time < ?", (pod, limit))
        first = database.value("SELECT min(time) FROM changes_of_pods WHERE pod = ?", pod)
        if first is None:
            sql.execute("DELETE FROM pods WHERE id = ?", (pod,))
        else:
            sql.execute("UPDATE pods SET first = ? WHERE id = ?", (first, pod))
    return bool(pods)
