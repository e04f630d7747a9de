"""Keeps the history, and the present beside it.

The present has each pod's state, which the input gives anew at each start, and notes about the history. The notes are
saved now and then with the last rows that they have seen, and after a restart they are given the rows since.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import Struct
from prometheus_client import Gauge

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change, Output, Summary
from probewatch.contracts.states import Update
from probewatch.contracts.times import HOUR, to_datetime
from probewatch.core.assessment import Assessment
from probewatch.core.availability.units import milliseconds
from probewatch.core.incidents.state import CorrelationState
from probewatch.core.problems.conditions import began_at, shows_departure
from probewatch.core.problems.retelling import Retelling
from probewatch.history import names, totals, writing
from probewatch.history.current_health import CurrentHealth, Notes
from probewatch.history.database import Database, HistoryError
from probewatch.history.retention import Retention
from probewatch.history.stored_changes import WHOLE_CHANGE, to_store
from probewatch.history.timelines import reports
from probewatch.history.timelines.upkeep import Timelines
from probewatch.runtime import metrics

HISTORY_BYTES = Gauge("probewatch_history_bytes", "What the history takes of its file.")
MAX_CLUSTERS = 1000
FEWEST_ROWS_PER_SNAPSHOT = 1000
TIDY_EVERY = 1.0
TIDY_AFTER_A_FAILURE = 60.0
MAX_HOLES = 100
TIME_PER_TURN = 0.01


class _Snapshot(Struct):
    """It is saved, so a new field needs a default."""

    last_rows: dict[str, int] = {}
    notes: dict[str, Notes] = {}
    correlations: dict[str, CorrelationState] = {}  # Only 0.2.0 saved these. They stand until the states are read.


class HistoryWriter:
    """With `assessment`, the input keeps one cluster's health itself. Otherwise it is kept here, for any cluster."""

    def __init__(self, database: Database, retention: Retention, source: str, assessment: Assessment | None) -> None:
        self.database = database
        self.retention = retention
        self.source = source
        self.save_input: Callable[[], None] = lambda: None  # It is called before each commit.
        self.asked_at = -math.inf  # When a reader last asked a question, by the monotonic clock.
        self.refresh: Callable[[], None] = lambda: None  # It brings the time and the faults up to date.
        self.faults: list[str] = []  # These say why no cluster's present may be true.
        self.history_faults: list[str] = []  # These say why the history may lack the latest records.
        self.lost_before: float | None = None  # Kafka lost changes before this, which the history therefore lacks.
        self.incident_faults: list[str] = []  # These say the same of the incidents alone.
        self.now = 0.0
        self.is_live = True
        self.is_catching_up = False  # The input has a backlog. It comes first, and the timelines wait.
        self.has_ended = False  # A recording has been read to its end.
        self.timelines = Timelines(database)
        self._keeps_health = assessment is None
        saved = database.load("present", _Snapshot) or _Snapshot({"changes": 0, "summaries": 0})
        self._saved_rows = saved.last_rows
        self._unsaved = 0
        assessments = [assessment] if assessment else [Assessment(s, source, None) for s in saved.correlations.values()]
        if self._keeps_health:
            without_health = saved.notes.keys() - saved.correlations.keys()
            assessments += [Assessment(CorrelationState(name), source, None) for name in without_health]
        self.presents = {each.cluster: CurrentHealth(each, saved.notes.get(each.cluster)) for each in assessments}
        # Records of these spans did not fit into memory while the file could not be written.
        self._holes = database.load("holes", list[tuple[float, float]]) or []
        with database.explained():
            self._catch_up(Retelling() if saved.correlations else None)

    @property
    def trouble(self) -> str | None:
        """Why the file cannot be written, or that it is damaged, with the remedy. The present goes on from memory."""
        return self.database.trouble

    @property
    def trouble_since(self) -> float | None:
        return self.database.trouble_since

    @property
    def has_room(self) -> bool:
        """An input that can wait should do so while this is false, and then nothing is left out of the history."""
        return self.database.is_writable or self.database.backlog.has_room

    def _catch_up(self, retelling: Retelling | None) -> None:
        """`retelling` is for the health that 0.2.0 saved, which is behind the rows as the notes are."""
        sql = self.database.sql
        rows = self._saved_rows
        query = f"SELECT {WHOLE_CHANGE} FROM changes WHERE row > ? ORDER BY row"
        for (record,) in sql.execute(query, (rows["changes"],)):
            change = Change.model_validate_json(record)
            if retelling and not change.replayed:
                self.update(retelling.apply(change))
            if present := self._present_of(change.cluster):
                self._note_change(present, change)
        for (record,) in sql.execute("SELECT record FROM summaries WHERE row > ? ORDER BY row", (rows["summaries"],)):
            summary = Summary.model_validate_json(record)
            if present := self._present_of(summary.cluster):
                present.note_summary(summary)

    def add(self, record: Output | Incident) -> None:
        if isinstance(record, Change):
            self.add_change(record, to_store(record))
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
        if change.pod is None:
            return
        present.note_change(change)
        is_unknown = change.evidence == ("Event",) and present.health.pod(change.pod_uid or "") is None
        if shows_departure(change) or is_unknown:
            writing.add_former_pod(self.database, change)
        elif present.begins_a_rollout(change, partial(names.is_first_of_its_pod, self.database)):
            writing.add_rollout(self.database, change, began_at(change))

    def update(self, update: Update) -> None:
        if present := self._present_of(update.key.cluster):
            present.health.update(update)
            self._note_state(present, update)

    def note_states(self, _outputs: list[Output], updates: list[Update], _now: float) -> None:
        """It listens to a pipeline that keeps the health itself."""
        for update in updates:
            if present := self.presents.get(update.key.cluster):
                self._note_state(present, update)

    def _note_state(self, present: CurrentHealth, update: Update) -> None:
        key = update.key
        if key.kind == "workload" and key.uid:
            reports.add_controller(self.database, present.health, (key.cluster, key.node, key.uid), update.at)

    def _present_of(self, cluster: str) -> CurrentHealth | None:
        present = self.presents.get(cluster)
        if present is None and len(self.presents) >= MAX_CLUSTERS:
            metrics.DROPPED.labels("record_of_excess_cluster").inc()
        elif present is None:
            present = self.presents[cluster] = CurrentHealth(Assessment(CorrelationState(cluster), self.source, None))
            present.assessment.now = self.now
        return present

    def advance(self, now: float, states_until: float | None = None) -> None:
        """The history has been read up to `now`. The states may have got further, or less far."""
        self.now = now
        if self._keeps_health:
            for present in self.presents.values():
                present.assessment.now = states_until or now
                present.health.take_changes(states_until or now)  # It also notes the pods whose first minute has ended.

    def commit(self, *, with_present: bool = False) -> None:
        """It never fails. What cannot be written waits in memory for a later commit, and `trouble` says why."""
        self._note_hole()
        # To save the notes costs less than a few rows for each workload, so it never takes most of the time.
        workloads = sum(
            len(present.notes.revisions) + len(present.notes.troubled_at) for present in self.presents.values()
        )
        is_due = self._unsaved > max(FEWEST_ROWS_PER_SNAPSHOT, workloads)
        # An input that keeps the health saves it with each commit, and the notes must be of the same moment.
        has_news = self._unsaved and (with_present or is_due or not self._keeps_health)
        is_retry = not self.database.is_writable  # The failure may have taken a saved present back.

        def save() -> None:
            if has_news or is_retry:
                self._save_present()
            if is_retry:
                self.database.save("holes", self._holes)
                self.timelines.forget_checks()
            self.retention.save()
            self.save_input()

        if self.database.commit(save, at_once=with_present) and is_retry:
            for first, last in self._holes:
                reports.add_blindness(self.database, milliseconds(first), milliseconds(last))

    def _note_hole(self) -> None:
        dropped = self.database.backlog.dropped
        if dropped is None:
            return
        self.database.backlog.dropped = None
        first, last = dropped
        if self._holes and (first <= self._holes[-1][1] + HOUR or len(self._holes) >= MAX_HOLES):
            earlier_first, earlier_last = self._holes.pop()
            first = min(first, earlier_first)
            last = max(last, earlier_last)
        self._holes.append((first, last))

    def _save_present(self) -> dict[str, int]:
        """Returns the last rows that it has seen."""
        # A row's number is not used again, even after it has been deleted, unless its insert was taken back.
        query = "SELECT CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name = ?"
        snapshot = _Snapshot({table: self.database.value(query, table) or 0 for table in self._saved_rows})
        for cluster, present in self.presents.items():
            snapshot.notes[cluster] = present.notes
        self.database.save("present", snapshot)
        self._saved_rows = snapshot.last_rows
        self._unsaved = 0
        return self._saved_rows

    def tidy(self) -> bool:
        """Does one small step towards the bounds. Returns whether there is more to do."""
        self.retention.follow_the_clock()
        if not self.database.is_writable:
            return False
        with suppress(HistoryError), self.database.guarded():
            HISTORY_BYTES.set(self.database.used_bytes)
            if totals.move_spans(self.database, self.now):
                return True
            if self.is_catching_up and not self.retention.is_too_large:
                return False
            # No change may leave before the timelines have taken it.
            if self.work_on_timelines(TIME_PER_TURN):
                return True
            if not self.database.is_writable:
                return False
            has_deleted = self.retention.delete_some(self.now, self._saved_rows, self._save_present)
            return has_deleted or self.timelines.thin(self.retention.cut_at)
        return False

    def work_on_timelines(self, seconds: float) -> bool:
        """For about that long at most. Returns whether there is more to do."""
        if self.trouble:
            return False
        deadline = time.monotonic() + seconds
        with suppress(HistoryError), self.database.guarded():
            fresh = [each for each in self.presents.values() if self._may_check(each)]
            for present in fresh:
                present.take_touched()
                self.timelines.follow_blindness(present)
            while self.database.is_writable and self._step_timelines(fresh):
                if time.monotonic() > deadline and self.database.is_writable:
                    return True
            if not self.database.is_writable:  # A write has failed within a step, whose rest must not stay either.
                self.database.sql.rollback()
        return False

    def _step_timelines(self, fresh: list[CurrentHealth]) -> bool:
        if self.timelines.step(with_replays=not self.is_live):
            return True
        return any(self.timelines.check_one(each, is_final=self.has_ended) for each in fresh)

    def _may_check(self, present: CurrentHealth) -> bool:
        """Whether its states and the changes are of the same moment."""
        if not self.is_live:
            return self.has_ended
        return not (self.faults or self.history_faults or present.assessment.faults)

    async def keep_tidy(self) -> None:
        while True:
            self.refresh()
            while self.tidy():  # noqa: ASYNC110 - each turn does some work, and the pause lets the others do theirs
                await asyncio.sleep(0)
            if not self.database.is_writable or self.retention.has_unsaved_time:
                self.commit()  # An input that has nothing new need not commit.
            # Damage would stop the same step again, and each time take the input's writes back with it.
            is_damaged = self.trouble and self.database.is_writable
            await asyncio.sleep(TIDY_AFTER_A_FAILURE if is_damaged else TIDY_EVERY)

    def presents_of(self, cluster: str | None) -> list[CurrentHealth]:
        return [self.presents[name] for name in sorted(self.presents) if cluster in (None, name)]

    def remarks_on_span(self, since: float | None) -> list[str]:
        cut_at = self.retention.cut_at
        if (since or 0) >= cut_at or not cut_at:
            return []
        return [f"What is older than {to_datetime(cut_at):%Y-%m-%d %H:%M} UTC has left the history."]

    def doubts_about_span(self, since: float | None, until: float | None = None) -> list[str]:
        """With any of these, an answer from the history may lack records."""
        doubts = list(self.history_faults)
        if self.trouble:
            doubts.append(f"The history may lack records: {self.trouble}")
        if self.lost_before and (since or 0) < self.lost_before:
            doubts.append(f"Changes were lost in Kafka before {to_datetime(self.lost_before):%Y-%m-%d %H:%M} UTC.")
        for first, last in self._holes:
            # A summary is dated by the beginning of its hour.
            if last + HOUR >= (since or 0) and (until is None or first < until):
                span = f"{to_datetime(first):%Y-%m-%d %H:%M} to {to_datetime(last):%Y-%m-%d %H:%M} UTC"
                doubts.append(f"The history lacks records from {span}, because it could not be written.")
        return doubts
