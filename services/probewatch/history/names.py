"""Reads what the history knows of pods that have left, and of rollouts."""

from typing import NamedTuple

from probewatch.core.selection import Rollout, Selection
from probewatch.history.database import Database
from probewatch.history.records import span_of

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


def rollouts_of(database: Database, workload: Selection, most: int) -> list[Rollout]:
    rows = database.sql.execute(
        """SELECT time / 1000.0, revision FROM rollouts
        WHERE (owner, namespace, cluster) = (?, ?, ?) AND time >= ? AND time < ? ORDER BY time DESC LIMIT ?""",
        (workload.workload, workload.namespace, workload.cluster, *span_of("changes", workload), most),
    )
    return [Rollout(*row) for row in rows][::-1]
