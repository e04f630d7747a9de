"""Deletes the oldest records, a few at a time, so that no reader waits for long.

No clock is trusted with that. A record leaves by age only once the running time agrees that it is old, and at the size
bound those that are dated far ahead leave first, so that they cannot push out the true history.
"""

import time
from collections.abc import Callable

from probewatch.contracts.times import HOUR
from probewatch.core.availability.units import milliseconds
from probewatch.history import writing
from probewatch.history.database import Database
from probewatch.history.running_time import Clock, RunningTime, Runs

ROWS_AT_ONCE = 1000
DAY = 24 * HOUR
FAR_AHEAD = DAY  # A record that is dated later than this from now has come from a wrong clock.
SAVE_EVERY = 60.0
_TABLES = ("changes", "summaries")
_OTHER_TABLES = {
    "incidents": ("rowid", "ended"),
    "former_pods": ("pod, namespace, cluster", "time"),
    "rollouts": ("owner, namespace, cluster, time", "time"),
    "revision_changes": ("owner, namespace, cluster, time", "time"),
}


class Retention:
    """Without `days`, only the size is bounded."""

    def __init__(self, database: Database, days: float | None, most_bytes: int, clock: Clock = time) -> None:
        self._database = database
        self._days = days
        self._most_bytes = most_bytes
        self._clock = clock
        self._cut_at = database.load("cut_at", float) or 0.0
        runs = database.load("runs", Runs) or RunningTime.beginning(self._time_of_last_change())
        self._running = RunningTime(runs, clock)
        self._saved_seconds = runs.seconds

    def _time_of_last_change(self) -> float:
        with self._database.explained():
            last = self._database.value("SELECT time / 1000.0 FROM changes ORDER BY row DESC LIMIT 1")
        return float(last or self._clock.time())  # A new file has nothing that a wrong clock could erase.

    @property
    def far_ahead(self) -> float:
        return self._clock.time() + FAR_AHEAD

    @property
    def cut_at(self) -> float:
        """What is older than this may have been deleted."""
        if self._cut_at < self.far_ahead:
            return self._cut_at
        with self._database.explained():  # It was cut under a wrong clock.
            return min(self._clock.time(), (self._oldest(0) or 0) / 1000 or self._cut_at)

    @property
    def is_too_large(self) -> bool:
        return self._database.used_bytes > self._most_bytes

    @property
    def has_unsaved_time(self) -> bool:
        return self._running.runs.seconds - self._saved_seconds > SAVE_EVERY

    def save(self) -> None:
        self._database.save("cut_at", self._cut_at)
        self._database.save("runs", self._running.runs)
        self._saved_seconds = self._running.runs.seconds

    def follow_the_clock(self) -> None:
        if self._running.look_at_the_clock() > FAR_AHEAD:
            writing.end_gaps(self._database, self._clock.time(), self.far_ahead)

    def delete_some(self, now: float, saved_rows: dict[str, int], save_present: Callable[[], dict[str, int]]) -> bool:
        """Rows after `saved_rows` stay until the present is saved, as it would be built from them.

        Returns whether it has deleted any.
        """
        is_too_large = self.is_too_large
        if is_too_large and self._has_far_ahead():
            return self._delete_far_ahead(saved_rows) or self._delete_far_ahead(save_present())
        oldest = self._oldest(0)
        if oldest is None:
            return False
        before = self._expired_before(now)
        if is_too_large:
            before = max(before, 1 + (self._oldest(ROWS_AT_ONCE // 2) or oldest))
        if oldest >= before:
            return False
        return self._delete_before(before, saved_rows) or self._delete_before(before, save_present())

    def _expired_before(self, now: float) -> int:
        if not self._days:
            return 0
        age = self._days * DAY
        return milliseconds(min(now - age, self._running.time_before(age)))

    def _has_far_ahead(self) -> bool:
        after = milliseconds(self.far_ahead)
        return any(self._database.value(f"SELECT 1 FROM {table} WHERE time > ?", after) for table in _TABLES)

    def _delete_far_ahead(self, last_rows: dict[str, int]) -> bool:
        """The earliest go first, because it may be this clock that is wrong, and then they are the oldest of all."""
        return bool(self._delete(">", milliseconds(self.far_ahead), last_rows))

    def _delete_before(self, before: int, last_rows: dict[str, int]) -> bool:
        times = self._delete("<", before, last_rows)
        if times:
            is_from_wrong_clock = self._cut_at >= self.far_ahead
            self._cut_at = max(max(times) / 1000, 0 if is_from_wrong_clock else self._cut_at)
        return bool(times)

    def _delete(self, comparison: str, limit: int, last_rows: dict[str, int]) -> list[int]:
        """Returns the times of the changes and summaries that it has deleted."""
        sql = self._database.sql
        times = []
        for table, last_row in last_rows.items():
            deleted = sql.execute(
                f"""DELETE FROM {table} WHERE row IN (
                    SELECT row FROM {table} INDEXED BY {table}_by_time WHERE time {comparison} ? AND row <= ? LIMIT ?
                ) RETURNING CAST(time AS INTEGER)""",
                (limit, last_row, ROWS_AT_ONCE),
            )
            times += [at or 0 for (at,) in deleted]
        for table, (key, column) in _OTHER_TABLES.items():
            chosen = f"SELECT {key} FROM {table} WHERE {column} {comparison} ? LIMIT ?"
            sql.execute(f"DELETE FROM {table} WHERE ({key}) IN ({chosen})", (limit, ROWS_AT_ONCE))
        return times

    def _oldest(self, skipped: int) -> int | None:
        query = "SELECT CAST(time AS INTEGER) FROM {} ORDER BY time LIMIT 1 OFFSET ?"
        times = (self._database.value(query.format(table), skipped) for table in _TABLES)
        return min((each for each in times if each is not None), default=None)
