"""Deletes the oldest records, a few at a time, so that no reader waits for long."""

from probewatch.history.database import Database, milliseconds

ROWS_AT_ONCE = 1000
_OTHER_TABLES = {
    "incidents": ("rowid", "ended"),
    "former_pods": ("pod, namespace, cluster", "time"),
    "rollouts": ("owner, namespace, cluster, time", "time"),
}


class Retention:
    """Without `days`, only the size is bounded."""

    def __init__(self, database: Database, days: float | None, most_bytes: int) -> None:
        self._database = database
        self._days = days
        self._most_bytes = most_bytes
        self.cut_at = database.load("cut_at", float) or 0.0  # What is older than this may have been deleted.

    def due_before(self, now: float) -> int | None:
        """The time before which some records are to go now, if any are."""
        oldest = self._oldest(0)
        if oldest is None:
            return None
        expired = milliseconds(now - self._days * 86400) if self._days else 0
        if self._database.used_bytes > self._most_bytes:
            return max(expired, 1 + (self._oldest(ROWS_AT_ONCE // 2) or oldest))
        return expired if oldest < expired else None

    def delete_some(self, before: int, last_rows: dict[str, int]) -> int:
        """Rows after `last_rows` stay, as the present would be built from them. Returns how many it has deleted."""
        sql = self._database.sql
        deleted = 0
        latest = 0
        for table, last_row in last_rows.items():
            times = sql.execute(
                f"""DELETE FROM {table} WHERE row IN (
                    SELECT row FROM {table} INDEXED BY {table}_by_time WHERE time < ? AND row <= ? LIMIT ?
                ) RETURNING time""",
                (before, last_row, ROWS_AT_ONCE),
            ).fetchall()
            deleted += len(times)
            latest = max([latest, *(time for (time,) in times)])
        for table, (key, column) in _OTHER_TABLES.items():
            query = f"DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {column} < ? LIMIT ?)"
            sql.execute(query, (before, ROWS_AT_ONCE))
        if latest / 1000 > self.cut_at:
            self.cut_at = latest / 1000
            self._database.save("cut_at", self.cut_at)
        return deleted

    def _oldest(self, skipped: int) -> int | None:
        times = (
            self._database.value(f"SELECT time FROM {table} ORDER BY time LIMIT 1 OFFSET ?", skipped)
            for table in ("changes", "summaries")
        )
        return min((each for each in times if each is not None), default=None)
