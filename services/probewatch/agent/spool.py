"""Stores the agent's state, its position in the log and its unsent batches, in one SQLite transaction.

Its size is bounded. While the disk is full, what is on it stays there and is still sent, and what is new is kept in
memory. A corrupt file is set aside. Neither stops the agent.
"""

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from probewatch.agent.spool_database import Row, SpoolDatabase
from probewatch.agent.spool_trimming import Span
from probewatch.contracts.batches import Batch
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.settings.names import named

log = logging.getLogger("probewatch")
RETRY_DISK_AFTER = 60.0
MEMORY_LIMIT = 8 * 1024 * 1024
BYTES_PER_SEND = 2 * 1024 * 1024  # While Kafka is away, a send stays in memory. The batch that passes this is its last.
EMPTY_FILE_BYTES = 4096
_DAMAGE = (sqlite3.DatabaseError, zlib.error)


class Spooled(NamedTuple):
    id: int
    key: bytes
    value: bytes


class Loss(NamedTuple):
    cause: Literal["spool_full", "corrupt_spool"]
    span: Span | None


class Spool:
    """Use it from one thread at a time. `losses` collects what the owner must report as gaps."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._limit = limit
        # While the disk is full, the state on it falls behind what has been sent. An empty file says so by its name,
        # because a full disk still allows a rename.
        self._current_mark = path.with_suffix(".current")
        self._outdated_mark = path.with_suffix(".outdated")
        self._disk: SpoolDatabase | None = None
        self._memory: SpoolDatabase | None = None
        self._last_id = self._sent_through = 0
        self._disk_tried_at = 0.0
        self._is_marked_current = False
        self.losses: list[Loss] = []
        self.saved: bytes | None = None
        self._guarded(self._open)
        if self._disk is None and path.exists() and path.stat().st_size > EMPTY_FILE_BYTES:
            self.set_aside("it cannot be read")  # Its batches could not be sent before the new ones.

    def _open(self) -> None:
        self._disk = SpoolDatabase(self._path)
        self._last_id = self._disk.last_id
        if (packed := self._disk.packed_state()) and not self._outdated_mark.exists():
            self.saved = zlib.decompress(packed)

    @property
    def size(self) -> int:
        return sum(database.size for database in (self._disk, self._memory) if database)

    def close(self) -> None:
        if self._memory:
            self._return_to_disk(self._memory)
        for database in filter(None, (self._disk, self._memory)):
            database.close()

    def commit(self, state: bytes, batches: list[Batch]) -> None:
        packed = zlib.compress(state, 1)
        rows = [
            Row(number, batch.key(), zlib.compress(batch.encode(), 1))
            for number, batch in enumerate(batches, self._last_id + 1)
        ]
        self._last_id += len(rows)
        if not self._guarded(lambda: self._in_use.store(packed, rows)):
            self._in_use.store(packed, rows)
        self._guarded(self._shrink_if_full)
        if self._memory and time.monotonic() - self._disk_tried_at >= RETRY_DISK_AFTER:
            self._return_to_disk(self._memory)
        if not (self._memory or self._is_marked_current):
            self._mark_current()
        metrics.SPOOL_BYTES.set(self.size)

    def oldest(self, count: int = 100) -> list[Spooled]:
        try:
            for database in filter(None, (self._disk, self._memory)):
                if batches := _unpack_one_send(database.rows(self._sent_through, count)):
                    return batches
        except _DAMAGE as error:
            self.set_aside(error)
        return []

    def remove_through(self, last_id: int) -> None:
        """A full disk may not allow the removal. After a crash those batches are then repeated, which does no harm."""
        self._sent_through = last_id
        for database in filter(None, (self._disk, self._memory)):
            self._guarded(partial(database.remove_through, last_id))
        metrics.SPOOL_BYTES.set(self.size)

    def set_aside(self, reason: object) -> None:
        """Keeps the last damaged file for a post-mortem, and starts an empty one."""
        if self._disk:
            self._disk.close()
        self._disk = None
        self.saved = None
        aside = self._path.with_suffix(".corrupt")
        log.error("the spool is corrupt (%s). It was moved to %s, and what it held is lost.", reason, aside)
        metrics.DROPPED.labels("corrupt_spool").inc()
        self.losses.append(Loss("corrupt_spool", None))
        try:
            for suffix in ("", "-wal"):
                with suppress(FileNotFoundError):
                    Path(f"{self._path}{suffix}").replace(f"{aside}{suffix}")
            self._disk = SpoolDatabase(self._path)
        except (OSError, sqlite3.Error) as error:
            if not _is_out_of_room(error):
                raise ProbewatchError(f"cannot write {self._path}: {error}. Check {named('state_dir')}.") from error
            self._use_memory(error)

    @property
    def _in_use(self) -> SpoolDatabase:
        database = self._memory or self._disk
        assert database is not None
        return database

    def _guarded(self, work: Callable[[], None]) -> bool:
        """Returns whether it worked. If not, the spool has been made usable again."""
        try:
            work()
        except _DAMAGE as error:
            if _is_out_of_room(error):
                self._use_memory(error)
            else:
                self.set_aside(error)
            return False
        return True

    def _shrink_if_full(self) -> None:
        limit = min(self._limit, MEMORY_LIMIT) if self._memory else self._limit
        if self._in_use.size > limit and (lost := self._in_use.shrink(limit * 3 // 4)):
            metrics.DROPPED.labels("spool_full").inc()
            self.losses.append(Loss("spool_full", lost))

    def _use_memory(self, error: Exception) -> None:
        if self._memory:
            return
        log.error("cannot write %s (%s), so new reports are kept in memory until there is room", self._path, error)
        self._memory = SpoolDatabase(":memory:")
        self._disk_tried_at = time.monotonic()
        self._is_marked_current = False
        metrics.SPOOL_IN_MEMORY.set(1)
        try:
            with suppress(FileNotFoundError):
                self._current_mark.replace(self._outdated_mark)
            self._outdated_mark.touch()
        except OSError as failure:
            log.error(
                "cannot write %s (%s), so a crash now could repeat reports", self._outdated_mark, failure.strerror
            )

    def _mark_current(self) -> None:
        with suppress(OSError):  # It is tried again with the next commit.
            self._outdated_mark.unlink(missing_ok=True)
            self._current_mark.touch()
            self._is_marked_current = True

    def _return_to_disk(self, memory: SpoolDatabase) -> None:
        self._disk_tried_at = time.monotonic()
        state = memory.packed_state()
        if state is None:
            return
        try:
            self._disk = self._disk or SpoolDatabase(self._path)
            self._disk.remove_through(self._sent_through)
            self._disk.store(state, memory.rows(self._sent_through))
        except _DAMAGE as error:
            if not _is_out_of_room(error):
                self.set_aside(error)
            return
        memory.close()
        self._memory = None
        self._mark_current()
        metrics.SPOOL_IN_MEMORY.set(0)
        log.info("the spool is on disk again")


def _unpack_one_send(rows: Iterable[Row]) -> list[Spooled]:
    batches = []
    size = 0
    for row in rows:
        batches.append(Spooled(row.id, row.key, zlib.decompress(row.packed)))
        size += len(batches[-1].value)
        if size >= BYTES_PER_SEND:
            break
    return batches


def _is_out_of_room(error: Exception) -> bool:
    if not isinstance(error, sqlite3.OperationalError):
        return False
    return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
