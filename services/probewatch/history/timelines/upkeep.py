"""Keeps the timelines up with the changes and the states, in small steps beside the input and the readers.

All of its progress is in the file, in the same transaction as its rows. So a crash or a failed write only makes it
do some work again.
"""

from probewatch.core.availability.stays import NEVER
from probewatch.core.availability.units import HOUR_MS, milliseconds
from probewatch.history.current_health import CurrentHealth
from probewatch.history.database import Database
from probewatch.history.stored_changes import WHOLE_CHANGE, decode_stored
from probewatch.history.timelines import beginnings, phases, reading, reports, stays

ROWS_AT_ONCE = 250


class Timelines:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._checked: set[str] = set()  # Every workload of these clusters has been listed for a check.
        self._thinned_id = 0

    def forget_checks(self) -> None:
        """For a transaction that was taken back."""
        self._checked.clear()

    def step(self, *, with_replays: bool) -> bool:
        """Returns whether it had something to do."""
        database = self._database
        has_taken = self._take_changes(with_replays=with_replays) or phases.take_blindness(database)
        return has_taken or phases.renew_one(database)

    def _take_changes(self, *, with_replays: bool) -> bool:
        """Goes through the next few rows of `changes`. Returns whether there were any."""
        database = self._database
        query = f"SELECT row, {WHOLE_CHANGE} FROM changes WHERE row > ? ORDER BY row LIMIT ?"
        rows = database.sql.execute(query, (self._last_row_taken, ROWS_AT_ONCE))
        changes = {row: decode_stored(record) for row, record in rows}
        if not changes:
            return False
        beginnings.add(database, changes)
        stays.take_changes(database, (each for each in changes.values() if with_replays or not each.replayed))
        database.sql.execute("UPDATE timeline_progress SET last_row = ?", (max(changes),))
        return True

    def check_one(self, present: CurrentHealth, *, is_final: bool) -> bool:
        """Its states must be fresh, and the changes read and taken. Returns whether a workload was due."""
        if present.cluster not in self._checked:
            self._list_all(present)
        key = present.checks.take_due(present.assessment.now)
        if key is None:
            return False
        present.awaits_check.discard(key)
        if not stays.check(self._database, present, key, is_final=is_final):
            present.check_later(key)
        return True

    def _list_all(self, present: CurrentHealth) -> None:
        self._checked.add(present.cluster)
        query = "SELECT namespace || '/' || name FROM workloads WHERE cluster = ? AND ended IS NULL"
        stored = [key for (key,) in self._database.sql.execute(query, (present.cluster,))]
        for key in filter(None, (*present.health.workloads, *stored)):
            present.awaits_check.add(key)
            present.checks.set(key, 0)
        if present.health.workloads:
            now = milliseconds(present.assessment.now)
            stays.note_watched(self._database, present.cluster, now, now)

    def follow_blindness(self, present: CurrentHealth) -> None:
        """A gap is announced only once it is over, and the states say so while it lasts."""
        health = present.health
        unseen = {}
        if any(node.unseen_since is not None for node in health.nodes.values()):
            watchers = {name: health.watcher_of(name) for name in health.nodes}
            unseen = {name: each.unseen_since for name, each in watchers.items() if each and each.unseen_since}
        query = "SELECT node FROM blindness WHERE ended = ? AND cluster = ?"
        known = {node for (node,) in self._database.sql.execute(query, (NEVER, present.cluster))}
        for node in unseen.keys() - known:
            reports.add_blindness(self._database, milliseconds(unseen[node]), NEVER, node, present.cluster)
        for node in known - unseen.keys():
            reports.end_blindness(self._database, milliseconds(present.assessment.now), node, present.cluster)

    def trust_one_look(self, cluster: str) -> None:
        """Status says since when each pod is as it is. So a workload is known since the last of its pods changed."""
        sql = self._database.sql
        sql.execute(
            "UPDATE workloads SET known_since = (SELECT max(began) FROM stays WHERE workload = id) WHERE cluster = ?",
            (cluster,),
        )

    def thin(self, cut_at: float) -> bool:
        """Drops the detail that is older than the records. Returns whether there is more to do."""
        thinned = reading.thinned_before(self._database)
        before = milliseconds(cut_at) // HOUR_MS * HOUR_MS
        if not self._thinned_id and before <= thinned:
            return beginnings.thin_some(self._database, thinned)
        self._thinned_id = phases.thin_some(self._database, thinned if self._thinned_id else before, self._thinned_id)
        return True

    @property
    def work_left(self) -> int:
        """The changes that it has yet to take, and the workloads that are stale."""
        return self.changes_waiting + phases.count_stale(self._database)

    @property
    def changes_waiting(self) -> int:
        return max(0, (self._database.value("SELECT max(row) FROM changes") or 0) - self._last_row_taken)

    @property
    def _last_row_taken(self) -> int:
        return self._database.value("SELECT CAST(last_row AS INTEGER) FROM timeline_progress") or 0
