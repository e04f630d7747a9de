"""Works out the phases of the workloads that are stale, and thins old ones out to one a day."""

import json

from probewatch.core.availability.phases import EVERY_NODE, REPORT_LAG, Blindness, Life, Want, phases_of
from probewatch.core.availability.stays import NEVER
from probewatch.core.availability.units import DAY_MS
from probewatch.history.database import Database
from probewatch.history.timelines.reading import phase_at, stays_between, thinned_before

STAYS_AT_ONCE = 5000
NODES_AT_ONCE = 1000
WORKLOADS_AT_ONCE = 100
DAYS_OF_TOTALS = 400
MAX_ENDED_WORKLOADS = 100_000


def take_blindness(database: Database) -> bool:
    """Marks the workloads that had a pod on a node whose blindness is news. Returns whether there was any."""
    rows = database.sql.execute(
        """SELECT node, cluster, began, CAST(stale_since AS INTEGER) FROM blindness INDEXED BY new_blindness
        WHERE stale_since IS NOT NULL LIMIT ?""",
        (NODES_AT_ONCE,),
    ).fetchall()
    if not rows:
        return False
    nodes = {str(row[0]) for row in rows}
    database.sql.execute(
        """UPDATE workloads SET stale_since = ?1 WHERE coalesce(stale_since > ?1, true) AND coalesce(ended > ?1, true)
        AND (?2 OR EXISTS (
            SELECT 1 FROM stays INDEXED BY stays_by_end
            WHERE workload = workloads.id AND ended > ?1 AND +node IN (SELECT value FROM json_each(?3))
        ))""",
        (min(row[3] for row in rows), EVERY_NODE in nodes, json.dumps(list(nodes))),
    )
    query = "UPDATE blindness SET stale_since = NULL WHERE (node, cluster, began) = (?, ?, ?)"
    if database.sql.executemany(query, [row[:3] for row in rows]).rowcount != len(rows):
        raise database.damaged("an index does not match its table")
    return True


def count_stale(database: Database) -> int:
    return int(database.value("SELECT count(*) FROM workloads WHERE stale_since IS NOT NULL"))


def renew_one(database: Database) -> bool:
    """Returns whether any was stale. One that has very many stays takes several turns."""
    sql = database.sql
    row = sql.execute(
        """SELECT id, cluster, CAST(name AS TEXT), CAST(counts_from AS INTEGER), CAST(stale_since AS INTEGER)
        FROM workloads WHERE stale_since IS NOT NULL ORDER BY stale_since LIMIT 1"""
    ).fetchone()
    if row is None:
        return False
    workload, cluster, name, counts_from, stale_since = row
    since = max(stale_since - REPORT_LAG, thinned_before(database))
    query = "SELECT CAST(ended AS INTEGER) FROM stays WHERE workload = ? AND ended > ? ORDER BY ended LIMIT 1 OFFSET ?"
    until = database.value(query, workload, max(since, stale_since), STAYS_AT_ONCE) or NEVER
    stays = stays_between(database, workload, since - REPORT_LAG, until)
    blindness = _blindness(database, cluster, {each.pod.node for each in stays}, since)
    life = Life(
        name, NEVER if counts_from is None else counts_from, stays, _wants(database, workload, since), blindness
    )
    last = phase_at(database, workload, since - 1)
    phases = list(phases_of(life, last, since, until))
    sql.execute("DELETE FROM phases WHERE workload = ? AND time >= ?", (workload, since))
    rows = [(workload, *each[:-1], *each.totals) for each in phases]
    sql.executemany("INSERT INTO phases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    last = phases[-1] if phases else last
    ended = last.time if last.condition == "absent" and until == NEVER else None
    query = "UPDATE workloads SET stale_since = ?, ended = ? WHERE id = ?"
    sql.execute(query, (None if until == NEVER else until, ended, workload))
    return True


def _wants(database: Database, workload: int, since: int) -> list[Want]:
    rows = database.sql.execute(
        """SELECT CAST(time AS INTEGER), CASE WHEN record IS NULL THEN 'none' WHEN length(record) THEN 'read'
            ELSE 'unread' END, CAST(wanted AS INTEGER), CAST(min_ready AS INTEGER)
        FROM controllers WHERE workload = ?1
        AND time >= coalesce((SELECT max(time) FROM controllers WHERE workload = ?1 AND time <= ?2), 0)
        ORDER BY time""",
        (workload, since),
    )
    return [Want(*row) for row in rows]


def _blindness(database: Database, cluster: str, nodes: set[str], since: int) -> list[Blindness]:
    rows = database.sql.execute(
        """SELECT node, CAST(began AS INTEGER), CAST(ended AS INTEGER) FROM blindness
        WHERE node IN (SELECT value FROM json_each(?)) AND cluster IN (?, '*') AND +ended > ?""",
        (json.dumps([EVERY_NODE, *map(str, nodes)]), cluster, since),
    )
    return [Blindness(*row) for row in rows]


def thin_some(database: Database, before: int, after_id: int) -> int:
    """Thins the next few workloads after that id. Returns the last one's id, or 0 once all are done."""
    sql = database.sql
    if not after_id:
        sql.execute("UPDATE timeline_progress SET thinned_before = ?", (before,))
    query = "SELECT id FROM workloads WHERE id > ? ORDER BY id LIMIT ?"
    ids = [workload for (workload,) in sql.execute(query, (after_id, WORKLOADS_AT_ONCE))]
    for workload in ids:
        _thin(database, workload, before)
    if ids:
        return int(ids[-1])
    sql.execute("DELETE FROM blindness WHERE ended < ?", (before,))
    _forget_ended(database, before - DAYS_OF_TOTALS * DAY_MS)
    return 0


def _thin(database: Database, workload: int, before: int) -> None:
    """It leaves the phases that give the readings at each midnight, and at the beginning of the watch."""
    sql = database.sql
    sql.execute("DELETE FROM stays INDEXED BY stays_by_end WHERE workload = ? AND ended < ?", (workload, before))
    sql.execute(
        f"""DELETE FROM phases WHERE workload = ?1 AND time < ?2 AND time NOT IN (
            SELECT max(time) FROM phases WHERE workload = ?1 AND time < ?2 GROUP BY time / {DAY_MS}, time < (
                SELECT since FROM watched JOIN workloads USING (cluster) WHERE id = ?1
            )
        )""",
        (workload, before),
    )
    for table, limit in (("controllers", before), ("phases", before - DAYS_OF_TOTALS * DAY_MS)):
        last = f"SELECT max(time) FROM {table} WHERE workload = ?1 AND time < ?2"
        sql.execute(f"DELETE FROM {table} WHERE workload = ?1 AND time < ({last})", (workload, limit))


def _forget_ended(database: Database, before: int) -> None:
    query = "SELECT CAST(ended AS INTEGER) FROM workloads WHERE ended IS NOT NULL ORDER BY ended DESC LIMIT 1 OFFSET ?"
    before = max(before, database.value(query, MAX_ENDED_WORKLOADS) or 0)
    ended = "SELECT id FROM workloads WHERE ended < ?"
    for table in ("stays", "controllers", "phases"):
        database.sql.execute(f"DELETE FROM {table} WHERE workload IN ({ended})", (before,))
    database.sql.execute("DELETE FROM workloads WHERE ended < ?", (before,))
