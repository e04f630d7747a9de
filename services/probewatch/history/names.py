"""Reads what the history knows of pods that have left, and of rollouts."""

import json
from contextlib import suppress
from typing import NamedTuple

from probewatch.contracts.records import Change
from probewatch.core.selection import Rollout, Selection
from probewatch.history.database import Database, HistoryError, milliseconds
from probewatch.history.records import span_of
from probewatch.history.writing import HOUR_MS

_COLUMNS = "cluster, namespace, pod, owner, node, time / 1000.0, kind"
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


def former_pods_named(database: Database, start: str, within: Selection, most: int) -> list[FormerPod]:
    """Only the start of a name can be found by an index, and there may be millions."""
    rows = database.sql.execute(
        f"""SELECT {_COLUMNS} FROM former_pods WHERE pod >= ?1 AND pod < ?2
        AND coalesce(cluster = ?3, true) AND coalesce(namespace = ?4, true) ORDER BY pod LIMIT ?5""",
        (start, start + _LAST_CHARACTER, within.cluster, within.namespace, most),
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
