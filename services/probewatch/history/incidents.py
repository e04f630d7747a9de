"""Reads incidents from the history."""

import json
from typing import NamedTuple

from probewatch.contracts.answers import Incident
from probewatch.core.availability.units import milliseconds
from probewatch.core.selection import Scope, Selection, split_workload
from probewatch.history.database import Database
from probewatch.history.records import span_of


class Place(NamedTuple):
    """Incidents sort by this: those that have not ended come first, and then the latest."""

    has_ended: bool
    minus_began: int
    id: str
    cluster: str


FIRST = Place(False, -(2**62), "", "")


def place_of(incident: Incident) -> Place:
    began = milliseconds(incident.began.timestamp())
    return Place(incident.ended is not None, -began, incident.incident_id, incident.cluster)


def incidents(database: Database, selection: Selection, most: int, after: Place = FIRST) -> list[Incident]:
    since, until = span_of("changes", selection)
    where, values = _may_match(selection)
    rows = database.sql.execute(
        f"""SELECT rowid FROM incidents WHERE (ended IS NULL OR ended >= ?) AND began < ?
        AND (ended IS NOT NULL, -began, id, cluster) > (?, ?, ?, ?) {where}
        ORDER BY ended IS NOT NULL, -began, id, cluster""",
        (since, until, *after, *values),
    )
    return _matching(database, rows.fetchall(), selection, most)


def lasting(database: Database, selection: Selection, most: int, at: float | None = None) -> list[Incident]:
    """Those that have not ended, or had not at that time, with the largest first."""
    where, values = _may_match(selection)
    when = "ended IS NULL"
    if at is not None:
        when = f"(ended IS NULL OR ended > {milliseconds(at)}) AND began <= {milliseconds(at)}"
    query = f"SELECT rowid FROM incidents WHERE {when} {where} ORDER BY pods DESC, began, id"
    return _matching(database, database.sql.execute(query, values).fetchall(), selection, most)


def incident(database: Database, cluster: str, incident_id: str) -> Incident | None:
    record = database.value("SELECT record FROM incidents WHERE cluster = ? AND id = ?", cluster, incident_id)
    return Incident.model_validate_json(record) if record else None


def _may_match(selection: Selection) -> tuple[str, list[str]]:
    """A search of the text is much quicker than decoding it, and leaves few to decode."""
    workload = selection.workload and split_workload(selection.workload).name
    names = filter(None, (selection.namespace, workload, selection.node, selection.pod))
    values = [json.dumps(name, ensure_ascii=False)[1:] for name in names]
    where = " AND instr(CAST(record AS TEXT), ?)" * len(values)
    if selection.cluster is not None:
        return where + " AND +cluster = ?", [*values, selection.cluster]  # The plus keeps SQLite to the index by end.
    return where, values


def _matching(database: Database, rows: list[tuple[int]], selection: Selection, most: int) -> list[Incident]:
    found = []
    for (row,) in rows:
        each = Incident.model_validate_json(database.value("SELECT record FROM incidents WHERE rowid = ?", row))
        if _matches(each, selection):
            found.append(each)
            if len(found) == most:
                break
    return found


def _matches(incident: Incident, selection: Selection) -> bool:
    if selection.node is not None and selection.node not in incident.nodes:
        return False
    if selection.pod is not None:
        places = (pod.partition("/") for pod in incident.pods)
        if not any(name == selection.pod and selection.namespace in (None, namespace) for namespace, _, name in places):
            return False
    return Scope(selection.namespace, selection.workload).has_incident(incident)
