"""Reads workloads' state over time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import json

from probewatch.contracts.states import WorkloadRecord
from probewatch.core.availability.phases import Phase, Totals
from probewatch.core.availability.stays import NEVER, Stay
from probewatch.core.availability.units import milliseconds
from probewatch.core.selection import Selection, split_workload
from probewatch.history.database import Database
from probewatch.history.timelines.stays import id_of, stay_of

_NUMBERS = ("ready", "wanted", "in_outage", "down", "degraded", "unknown", "absent", "outages")
_PHASE = "CAST(time AS INTEGER), condition, " + ", ".join(f"CAST({name} AS INTEGER)" for name in _NUMBERS)
_WORKLOAD = "id, CAST(cluster AS TEXT), CAST(namespace AS TEXT), CAST(name AS TEXT), CAST(known_since AS INTEGER)"
_decode_controller = json.Decoder(WorkloadRecord).decode


class Workload(NamedTuple):
    id: int
    cluster: str
    namespace: str
    name: str
    known_since: int | None


class Watched(NamedTuple):
    since: int
    until: int


def workloads(
    database: Database, selection: Selection, after: tuple[str, str, str] = ("", "", ""), most: int = -1, part: str = ""
) -> list[Workload]:
    """Those that had not ended when the span began, by name. The kind of a workload is not compared.

    Each has `part`, which is in lower case, in its name or its namespace.
    """
    conditions = {
        "cluster = ?": selection.cluster,
        "namespace = ?": selection.namespace,
        "substr(name, instr(name, '/') + 1) = ?": selection.workload and split_workload(selection.workload).name,
        "instr(lower(namespace || '/' || name), ?)": part or None,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    where = "".join(f" AND {condition}" for condition in given)
    rows = database.sql.execute(
        f"""SELECT {_WORKLOAD} FROM workloads WHERE coalesce(ended > ?, true) {where}
        AND (+cluster, +namespace, +name) > (?, ?, ?) ORDER BY cluster, namespace, name LIMIT ?""",
        (milliseconds(selection.since or 0), *given.values(), *after, most),
    )
    return list(map(Workload._make, rows))


def workload_by_id(database: Database, workload: int) -> Workload | None:
    row = database.sql.execute(f"SELECT {_WORKLOAD} FROM workloads WHERE id = ?", (workload,)).fetchone()
    return Workload(*row) if row else None


def workload_named(database: Database, names: tuple[str, str, str]) -> Workload | None:
    return workload_by_id(database, id_of(database, names))


def watched(database: Database) -> dict[str, Watched]:
    rows = database.sql.execute("SELECT cluster, CAST(since AS INTEGER), CAST(until AS INTEGER) FROM watched")
    return {cluster: Watched(since, until) for cluster, since, until in rows}


def thinned_before(database: Database) -> int:
    return database.value("SELECT CAST(thinned_before AS INTEGER) FROM timeline_progress") or 0


def _phase_of(row: tuple[Any, ...]) -> Phase:
    return Phase(row[0], row[1], row[2], row[3], bool(row[4]), Totals._make(row[5:]))


def phase_at(database: Database, workload: int, time: int) -> Phase:
    query = f"SELECT {_PHASE} FROM phases WHERE workload = ? AND time <= ? ORDER BY time DESC LIMIT 1"
    row = database.sql.execute(query, (workload, time)).fetchone()
    return _phase_of(row) if row else Phase()


def phases_back_from(database: Database, workload: int, time: int) -> Iterator[Phase]:
    query = f"SELECT {_PHASE} FROM phases WHERE workload = ? AND time <= ? ORDER BY time DESC"
    yield from map(_phase_of, database.sql.execute(query, (workload, time)))
    yield Phase()


def stays_between(
    database: Database, workload: int, since: int, until: int = NEVER, most: int = -1, within: Selection | None = None
) -> list[Stay]:
    """Those that end last come first. `within` can name a pod or a node."""
    within = within or Selection()
    # The index alone leaves out the pods of other nodes. Without the join, SQLite would first read each one's row.
    rows = database.sql.execute(
        """SELECT uid, node, whole.pod, whole.revision, whole.state, CAST(began AS INTEGER), CAST(ended AS INTEGER)
        FROM stays AS listed INDEXED BY stays_by_end
        CROSS JOIN stays AS whole USING (workload, uid, node, began, ended)
        WHERE workload = ? AND ended > ? AND began < min(?, ended)
        AND coalesce(node = ?, true) AND coalesce(whole.pod = ?, true) ORDER BY ended DESC LIMIT ?""",
        (workload, since, until, within.node, within.pod, most),
    )
    return list(map(stay_of, rows))


def controller_at(database: Database, workload: int, time: int) -> WorkloadRecord | None:
    query = "SELECT CAST(record AS BLOB) FROM controllers WHERE workload = ? AND time <= ? ORDER BY time DESC LIMIT 1"
    record = database.value(query, workload, time)
    return _decode_controller(record) if record else None
