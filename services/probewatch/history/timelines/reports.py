"""Writes what only the states and the input can say: what controllers want, and when nothing was seen.

No change holds these, so they go through the backlog like the records do.
"""

from msgspec import json, structs

from probewatch.contracts.states import WorkloadRecord
from probewatch.core.availability.phases import EVERY_NODE
from probewatch.core.availability.stays import NEVER, problem_from
from probewatch.core.availability.units import milliseconds
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.intent import intent_of
from probewatch.core.problems.workloads import wanted_of
from probewatch.history.backlog import Statement
from probewatch.history.database import Database

MOST_PODS = 2**31
ADD_WORKLOAD = """INSERT INTO workloads (cluster, namespace, name) SELECT ?1, ?2, ?3
    WHERE NOT EXISTS (SELECT 1 FROM workloads WHERE (cluster, namespace, name) = (?1, ?2, ?3))"""
_LAST = "(SELECT {} FROM controllers WHERE workload = id ORDER BY time DESC LIMIT 1)"
_ADD_CONTROLLER = f"""INSERT INTO controllers
    SELECT id, max(?4, coalesce({_LAST.format("time")} + 1, 0)), ?5, ?6, ?7, ?8 FROM workloads
    WHERE (cluster, namespace, name) = (?1, ?2, ?3) AND {_LAST.format("record")} IS NOT ?8"""


def add_controller(database: Database, health: ClusterHealth, names: tuple[str, str, str], seconds: float) -> None:
    """Notes what the workload's controller says now, if that is news. `names` are cluster, namespace and workload."""
    cluster, namespace, name = names
    at = milliseconds(seconds)
    workload = health.workloads.get(f"{namespace}/{name}")
    record = workload.record if workload else None
    if workload is None or record is None:
        database.write(Statement(_ADD_CONTROLLER, (*names, at, None, None, None, None), at))
        return
    wanted = None if record.wanted is None else min(wanted_of(workload), MOST_PODS)
    min_ready = intent_of(health, workload).min_ready
    problem = problem_from(record.troubles)
    values = (wanted, min_ready and min(min_ready, MOST_PODS), None if problem == NEVER else problem)
    database.write(Statement(ADD_WORKLOAD, names, at))
    is_news = database.write(Statement(_ADD_CONTROLLER, (*names, at, *values, _without_counts(record)), at))
    if is_news and (change := record.last_change):
        row = (name, namespace, cluster, milliseconds(change.at), json.encode(change))
        database.write(Statement("INSERT OR REPLACE INTO revision_changes VALUES (?, ?, ?, ?, ?)", row, at))


def _without_counts(record: WorkloadRecord) -> bytes:
    """These change with every pod, and the stays have them."""
    return json.encode(structs.replace(record, ready=None, short_since=None))


def mark_controllers_unread(database: Database, since: float) -> None:
    """For a restart. The topic of states has only the present, so what was wanted meanwhile cannot be known."""
    query = f"""INSERT OR IGNORE INTO controllers
        SELECT id, max(?1, {_LAST.format("time")} + 1), NULL, NULL, NULL, x'' FROM workloads
        WHERE length({_LAST.format("record")})"""
    database.write(Statement(query, (milliseconds(since),), milliseconds(since)))


def add_blindness(database: Database, began: int, ended: int, node: str = EVERY_NODE, cluster: str = "*") -> None:
    query = """INSERT INTO blindness VALUES (?1, ?2, ?3, ?4, ?3)
        ON CONFLICT DO UPDATE SET ended = max(ended, ?4), stale_since = ?3"""
    database.write(Statement(query, (node, cluster, began, ended), began))


def end_blindness(database: Database, at: int, node: str, cluster: str) -> None:
    query = """UPDATE blindness SET ended = max(began, ?1), stale_since = min(?1, coalesce(stale_since, ?1))
        WHERE (node, cluster, ended) = (?2, ?3, ?4)"""
    database.write(Statement(query, (at, node, cluster, NEVER), at))
