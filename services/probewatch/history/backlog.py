"""The writes that have not been committed, so that they can be run again after a failure."""

from typing import NamedTuple

from probewatch.runtime import metrics

MAX_BYTES = 64 * 2**20
BYTES_BESIDE_A_RECORD = 700  # This is about what a statement's other values take in memory.
ROOM_TO_PAUSE = 0.9  # An input that can wait does so at this share of the bound, so that its last writes still fit.


class Statement(NamedTuple):
    """While it waits nothing is read, so it must itself leave a repeat out."""

    query: str
    values: tuple[object, ...]
    time: int  # It is about this moment, in milliseconds.
    id: str | None = None  # A change has this, so that its repeats are known while it waits.


class Backlog:
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.ids: set[str] = set()
        self.dropped: tuple[float, float] | None = None  # The writes that did not fit were about this span.
        self._bytes = 0

    @property
    def has_room(self) -> bool:
        return self._bytes < ROOM_TO_PAUSE * MAX_BYTES

    def add(self, statement: Statement, *, is_bounded: bool) -> None:
        if is_bounded and self._bytes >= MAX_BYTES:
            at = statement.time / 1000
            first, last = self.dropped or (at, at)
            self.dropped = (min(first, at), max(last, at))
            metrics.DROPPED.labels("unwritten_history").inc()
            return
        record = statement.values[-1]
        self._bytes += BYTES_BESIDE_A_RECORD + (len(record) if isinstance(record, bytes) else 0)
        self.statements.append(statement)
        if statement.id:
            self.ids.add(statement.id)
