"""Reads what the history knows of pods that have left, and of rollouts."""

import json
from contextlib import suppress
from typing import NamedTuple

import msgspec

from probewatch.contracts.records import Change
from probewatch.contracts.states import RevisionChange
from probewatch.core.availability.units import HOUR_MS, milliseconds
from probewatch.core.selection import Rollout, Selection
from probewatch.history.database import Database, HistoryError
from probewatch.history.records import span_of

_COLUMNS = "cluster, namespace, pod, owner, node, time / 1000.0, kind"
LATEST_SEARCHED = 200_000
FIRST_POD_WITHIN = 900.0
_LAST_CHARACTER = "\U0010ffff"


class FormerPod(NamedTuple):
    cluster: str
    namespace: str
    pod: str
    workload: str
    node: str | None
    time: float
    kind: str  # This is of its last change.


def former_pods_of(database: Database, workload: Selection, most: int) -> list[FormerPod]:
    rows = database.sql.execute(
        f"""SELECT {_COLUMNS} FROM former_pods INDEXED BY former_pods_by_owner
        WHERE (owner, namespace, cluster) = (?, ?, ?) AND time >= ? ORDER BY time DESC LIMIT ?""",
        (workload.workload, workload.namespace, workload.cluster, span_of("changes", workload)[0], most),
    )
    return [FormerPod(*row) for row in rows]


def former_pods_named(database: Database, part: str, within: Selection, most: int) -> list[FormerPod]:
    """There may be millions. An index finds any by the start of its name, and the latest are searched for any part."""
    place = "coalesce(cluster = ?3, true) AND coalesce(namespace = ?4, true)"
    rows = database.sql.execute(
        f"""SELECT {_COLUMNS} FROM former_pods WHERE (pod, namespace, cluster) IN (
            SELECT * FROM (
                SELECT pod, namespace, cluster FROM former_pods WHERE pod >= ?1 AND pod < ?2 AND {place} LIMIT ?5
            ) UNION SELECT * FROM (
                SELECT * FROM (SELECT pod, namespace, cluster FROM former_pods ORDER BY time DESC LIMIT ?6)
                WHERE instr(pod, ?1) AND {place} LIMIT ?5
            )
        ) ORDER BY time DESC LIMIT ?5""",
        (part, part + _LAST_CHARACTER, within.cluster, within.namespace, most, LATEST_SEARCHED),
    )
    return [FormerPod(*row) for row in rows]


def is_first_of_its_pod(database: Database, change: Change) -> bool:
    """A pod that is ready has a change every week. A StatefulSet gives a new pod its predecessor's name."""
    at = milliseconds(change.time.timestamp())
    hours = json.dumps([at - at % HOUR_MS - back * HOUR_MS for back in range(8 * 24)])
    query = """SELECT record FROM changes INDEXED BY changes_by_pod
        WHERE hour IN (SELECT value FROM json_each(?)) AND (pod, namespace, cluster) = (?, ?, ?)
        AND time <= ? AND id != ? ORDER BY hour DESC, time DESC LIMIT 1"""
    with suppress(HistoryError), database.explained():
        earlier = database.value(query, hours, change.pod, change.namespace or "", change.cluster, at, change.id)
        return earlier is None or json.loads(earlier).get("pod_uid") != change.pod_uid
    return False


def rollouts_of(database: Database, workload: Selection, most: int) -> list[Rollout]:
    rows = database.sql.execute(
        """SELECT time / 1000.0, revision FROM rollouts
        WHERE (owner, namespace, cluster) = (?, ?, ?) AND time >= ? AND time < ? ORDER BY time DESC LIMIT ?""",
        (workload.workload, workload.namespace, workload.cluster, *span_of("changes", workload), most),
    )
    return [Rollout(*row) for row in rows][::-1]


def revision_changes_of(database: Database, workload: Selection, most: int) -> list[RevisionChange]:
    """The last rollouts of the span, in order. Where the controller has not told of one, its first pod shows it."""
    since, until = span_of("changes", workload)
    rows = database.sql.execute(
        """SELECT CAST(record AS BLOB) FROM revision_changes
        WHERE (owner, namespace, cluster) = (?, ?, ?) AND time >= ? AND time < ? ORDER BY time DESC LIMIT ?""",
        (workload.workload, workload.namespace, workload.cluster, since - milliseconds(FIRST_POD_WITHIN), until, most),
    )
    told = [msgspec.json.decode(record, type=RevisionChange) for (record,) in rows]

    def is_told(rollout: Rollout) -> bool:
        near = (each for each in told if abs(rollout.time - each.at) <= FIRST_POD_WITHIN)
        return any(each.revision in (None, rollout.revision) for each in near)

    untold = [each for each in rollouts_of(database, workload, most) if not is_told(each)]
    found = [*told, *(RevisionChange(at=each.time, revision=each.revision) for each in untold)]
    return sorted((each for each in found if milliseconds(each.at) >= since), key=lambda each: each.at)[-most:]
