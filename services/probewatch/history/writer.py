"""Keeps the history and the present in step.

Each new record goes to both. The present is saved now and then with the last rows that it has seen, and after a restart
it is given the rows that have come since.
"""

import asyncio
from collections.abc import Callable

from msgspec import Struct
from prometheus_client import Gauge

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change, Output, Summary
from probewatch.contracts.times import to_datetime
from probewatch.core.assessment import Assessment
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.problems.conditions import began_at
from probewatch.history import totals, writing
from probewatch.history.current_health import CurrentHealth, Notes
from probewatch.history.database import Database
from probewatch.history.retention import Retention
from probewatch.runtime import metrics

HISTORY_BYTES = Gauge("probewatch_history_bytes", "What the history takes of its file.")
MAX_CLUSTERS = 1000
FEWEST_ROWS_PER_SNAPSHOT = 1000
TIDY_EVERY = 1.0


class _Snapshot(Struct):
    """It is saved, so a new field needs a default."""

    last_rows: dict[str, int] = {}
    notes: dict[str, Notes] = {}
    correlations: dict[str, CorrelationState] = {}


class HistoryWriter:
    """With `assessment`, the input keeps one cluster's health itself. Otherwise it is kept here, for any cluster."""

    def __init__(self, database: Database, retention: Retention, source: str, assessment: Assessment | None) -> None:
        self.database = database
        self.retention = retention
        self.source = source
        self.save_input: Callable[[], None] = lambda: None  # It is called before each commit.
        self.faults: list[str] = []  # These say why no cluster's present may be true.
        self.incident_faults: list[str] = []  # These say the same of the incidents alone.
        self.now = 0.0
        self.is_live = True
        self._keeps_health = assessment is None
        saved = database.load("present", _Snapshot) or _Snapshot({"changes": 0, "summaries": 0})
        self._saved_rows = saved.last_rows
        self._unsaved = 0
        assessments = [assessment] if assessment else [Assessment(s, source, None) for s in saved.correlations.values()]
        self.presents = {each.cluster: CurrentHealth(each, saved.notes.get(each.cluster)) for each in assessments}
        self._catch_up()

    def _catch_up(self) -> None:
        sql = self.database.sql
        rows = self._saved_rows
        for (record,) in sql.execute("SELECT record FROM changes WHERE row > ? ORDER BY row", (rows["changes"],)):
            change = Change.model_validate_json(record)
            if present := self._present_of(change.cluster):
                self._note_change(present, change)
        for (record,) in sql.execute("SELECT record FROM summaries WHERE row > ? ORDER BY row", (rows["summaries"],)):
            summary = Summary.model_validate_json(record)
            if present := self._present_of(summary.cluster):
                present.note_summary(summary)

    def add(self, record: Output | Incident) -> None:
        if isinstance(record, Change):
            self.add_change(record, record.encode_briefly())
        elif present := self._present_of(record.cluster):
            if isinstance(record, Incident):
                writing.add_incident(self.database, record)
            elif isinstance(record, Summary) and writing.add_summary(self.database, record):
                self._unsaved += 1
                present.note_summary(record)

    def add_change(self, change: Change, encoded: bytes) -> None:
        present = self._present_of(change.cluster)
        if present and writing.add_change(self.database, change, encoded):
            self._note_change(present, change)

    def _note_change(self, present: CurrentHealth, change: Change) -> None:
        self._unsaved += 1
        if self._keeps_health and not change.replayed:  # A recording's pods would never leave.
            present.health.apply(change)
        if change.pod is None:
            return
        present.note_change(change)
        if present.health.pod(change.pod_uid or "") is None:
            writing.add_former_pod(self.database, change)
        elif present.begins_a_rollout(change):
            writing.add_rollout(self.database, change, began_at(change))

    def _present_of(self, cluster: str) -> CurrentHealth | None:
        present = self.presents.get(cluster)
        if present is None and len(self.presents) >= MAX_CLUSTERS:
            metrics.DROPPED.labels("record_of_excess_cluster").inc()
        elif present is None:
            present = self.presents[cluster] = CurrentHealth(Assessment(CorrelationState(cluster), self.source, None))
            present.assessment.now = self.now
        return present

    def advance(self, now: float) -> None:
        """The input has been read up to this time."""
        self.now = now
        if self._keeps_health:
            for present in self.presents.values():
                present.assessment.now = now
                present.health.take_changes(now)  # It also notes the pods whose first minute has ended.

    def commit(self, *, with_present: bool = False) -> None:
        # To save the present costs less than one row for each pod, so it never takes most of the time.
        pods = sum(present.health.pod_count for present in self.presents.values())
        is_due = self._unsaved > max(FEWEST_ROWS_PER_SNAPSHOT, pods)
        # An input that keeps the health saves it with each commit, and the notes must be of the same moment.
        if self._unsaved and (with_present or is_due or not self._keeps_health):
            self._save_present()
        self.save_input()
        self.database.sql.commit()

    def _save_present(self) -> None:
        rows = {table: self.database.value(f"SELECT max(row) FROM {table}") for table in self._saved_rows}
        snapshot = _Snapshot({table: max(row or 0, self._saved_rows[table]) for table, row in rows.items()})
        for cluster, present in self.presents.items():
            snapshot.notes[cluster] = present.notes
            if self._keeps_health:
                snapshot.correlations[cluster] = present.assessment.state
        self.database.save("present", snapshot)
        self._saved_rows = snapshot.last_rows
        self._unsaved = 0

    def tidy(self) -> bool:
        """Does one small step towards the bounds. Returns whether there is more to do."""
        if totals.move_spans(self.database, self.now):
            return True
        before = self.retention.due_before(self.now)
        if before is None:
            return False
        if self.retention.delete_some(before, self._saved_rows):
            return True
        self._save_present()
        return self.retention.delete_some(before, self._saved_rows) > 0

    async def keep_tidy(self) -> None:
        while True:
            while self.tidy():  # noqa: ASYNC110 - each turn does some work, and the pause lets the others do theirs
                await asyncio.sleep(0)
            HISTORY_BYTES.set(self.database.used_bytes)
            await asyncio.sleep(TIDY_EVERY)

    def presents_of(self, cluster: str | None) -> list[CurrentHealth]:
        return [self.presents[name] for name in sorted(self.presents) if cluster in (None, name)]

    def remarks_on_span(self, since: float | None) -> list[str]:
        cut_at = self.retention.cut_at
        if (since or 0) >= cut_at or not cut_at:
            return []
        return [f"What is older than {to_datetime(cut_at):%Y-%m-%d %H:%M} UTC has left the history."]
