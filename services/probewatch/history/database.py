"""Opens the history's file, and checks that it is ours, of a known format, and fed by the same input.

There is one connection, always inside a transaction. So rows are committed together with whatever says how far the
input has come, and a crash loses neither without the other.

A failed write takes that whole transaction back. So its statements are also kept in memory until they are committed.
After a failure, new ones only join them there, and each later commit begins by running them all again.
"""

import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from msgspec import DecodeError, msgpack
from pydantic import ValidationError

from probewatch.errors import ProbewatchError
from probewatch.history.backlog import Backlog, Statement
from probewatch.runtime.dependency import Dependency
from probewatch.settings.names import named

T = TypeVar("T")
_SCHEMAS = ("schema.sql", "schema_2.sql")  # Each takes a file from the format before to its own.
FORMAT = len(_SCHEMAS)
APPLICATION_ID = 0x70727762
LONGEST_QUESTION = 2.0  # A question holds up the input and every other reader, so it is stopped after this.
RETRY_AFTER = 1.0
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "cache_size = -81920",
    "journal_size_limit = 67108864",
)
_OF_THE_DISK = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


class TooSlowError(ProbewatchError):
    pass


class HistoryError(ProbewatchError):
    """The file could not be read or written."""


class DamagedError(HistoryError):
    """It does not pass by itself."""


class Database:
    """Without a path, it is a temporary file that goes with the process. `fed_by` names the input, in words."""

    def __init__(self, path: Path | None, fed_by: str) -> None:
        self.where = str(path or "the temporary history")
        self.backlog = Backlog()
        self.is_writable = True
        self.trouble_since: float | None = None
        self._damage: str | None = None
        self._dependency = Dependency("history")
        self._retry_at = 0.0
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o600)
            self.sql = sqlite3.connect(path or "", timeout=1, cached_statements=512)
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise ProbewatchError(f"cannot open {self.where}: {reason}. Change {named('history_file')}.") from error
        try:
            with self.explained():
                self._prepare(fed_by)
        except BaseException:
            self.sql.close()
            raise
        self._dependency.works()

    def _prepare(self, fed_by: str) -> None:
        """It writes nothing to a file of this format, so that `serve` can start on a full disk."""
        self.sql.execute("PRAGMA locking_mode = EXCLUSIVE")  # A second `serve` on the same file is refused.
        is_new = not self.value("SELECT count(*) FROM sqlite_schema")
        if not is_new and self.value("PRAGMA application_id") != APPLICATION_ID:
            raise ProbewatchError(f"{self.where} is another program's database. Change {named('history_file')}.")
        if (found := self.value("PRAGMA user_version")) > FORMAT:
            raise ProbewatchError(f"{self.where} has format {found}, and this release reads up to {FORMAT}. Upgrade.")
        for pragma in _PRAGMAS:
            self.sql.execute(f"PRAGMA {pragma}")
        if is_new:
            self._upgrade(0)
            self.save("fed_by", fed_by)
            self.sql.commit()
        elif (before := self.load("fed_by", str)) is None:
            raise self.damaged("it does not say what has fed it")
        elif before != fed_by:
            raise ProbewatchError(
                f"{self.where} holds the history of {before}, and not of {fed_by}. Change {named('history_file')}."
            )
        elif found < FORMAT:
            self._upgrade(found)
            self.sql.commit()

    def _upgrade(self, found: int) -> None:
        """It leaves its transaction open."""
        schemas = "".join((files(__package__) / name).read_text("utf-8") for name in _SCHEMAS[found:])
        self.sql.executescript(
            f"BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {schemas}"
        )

    @property
    def trouble(self) -> str | None:
        return self._dependency.trouble

    def value(self, query: str, *values: object) -> Any:
        row = self.sql.execute(query, values).fetchone()
        return row[0] if row else None

    def write(self, statement: Statement) -> bool:
        """Returns False only if it is known to have changed nothing. It never fails."""
        if self.is_writable:
            try:
                if not self.sql.execute(statement.query, statement.values).rowcount:
                    return False
            except sqlite3.Error as error:
                self._give_up(self._explain(error))
        self.backlog.add(statement, is_bounded=not self.is_writable)
        return True

    def commit(self, save: Callable[[], None], *, at_once: bool = False) -> bool:
        """`save` is called once all rows are in the transaction. Returns whether they are in the file now."""
        began = time.monotonic()
        if not (self.is_writable or at_once or began >= self._retry_at):
            return False
        try:
            with self.guarded():
                if not self.is_writable:
                    for statement in self.backlog.statements:
                        self.sql.execute(statement.query, statement.values)
                save()
                self.sql.commit()
        except HistoryError:
            # A long backlog takes a while to run, and that must not take most of the time.
            self._retry_at = time.monotonic() + max(RETRY_AFTER, 20 * (time.monotonic() - began))
            return False
        self.backlog = Backlog()
        self.is_writable = True
        if self._damage:
            self._dependency.fails(self._damage)
        else:
            self._dependency.works()
            self.trouble_since = None
        return True

    def save(self, name: str, value: object) -> None:
        """SQLite does not notice damage inside a value, so a checksum follows it in a row of its own."""
        encoded = msgpack.encode(value)
        rows = [(name, encoded), (f"checksum of {name}", zlib.crc32(encoded))]
        self.sql.executemany("INSERT OR REPLACE INTO saved VALUES (?, ?)", rows)

    def load(self, name: str, shape: type[T]) -> T | None:
        with self.explained():
            found = self.sql.execute("SELECT rowid, CAST(value AS BLOB) FROM saved WHERE name = ?", (name,)).fetchone()
            if found is None:
                return None
            row, encoded = found
            # Release 0.2.0 writes no checksum. One that is older than its value says nothing about it.
            checksum = self.value("SELECT value FROM saved WHERE name = ? AND rowid > ?", f"checksum of {name}", row)
            if encoded is None or checksum not in (None, zlib.crc32(encoded)):
                raise self.damaged(f"what is saved as {name!r} does not match its checksum")
            return msgpack.decode(encoded, type=shape)

    @property
    def used_bytes(self) -> int:
        """The file never shrinks, but its free pages are used again."""
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return int(pages * self.value("PRAGMA page_size"))

    @contextmanager
    def time_limit(self) -> Iterator[None]:
        """Only for reading, because SQLite takes back the whole transaction when it stops a write."""
        deadline = time.monotonic() + LONGEST_QUESTION
        self.sql.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        was_in_transaction = self.sql.in_transaction
        try:
            with self.explained():
                yield
        except HistoryError as error:
            if was_in_transaction and not self.sql.in_transaction:
                self._give_up(error)
            elif isinstance(error, DamagedError):
                self._report(error)
            raise
        finally:
            self.sql.set_progress_handler(None, 0)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For writes that need not be run again. If one fails, the file is left alone until a commit succeeds."""
        try:
            with self.explained():
                yield
        except HistoryError as error:
            self._give_up(error)
            raise

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the errors of SQLite, and of decoding what it holds, into one line."""
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_INTERRUPT":
                raise TooSlowError(
                    f"the search took over {LONGEST_QUESTION:.0f} s. Narrow it with namespace, or with since and until"
                ) from None
            raise self._explain(error) from error
        except (DecodeError, ValidationError, UnicodeDecodeError) as error:
            raise self.damaged("something in it cannot be decoded") from error

    def damaged(self, how: str) -> DamagedError:
        return DamagedError(
            f"{self.where} is damaged ({how}), so stop `serve`, and put a backup in its place, or move it away, "
            f"or change {named('history_file')}."
        )

    def _explain(self, error: sqlite3.Error) -> HistoryError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            remedy = f"Another `probewatch serve` has it open. Stop that, or change {named('history_file')}."
            return HistoryError(f"cannot use {self.where}: {error}. {remedy}")
        if name.startswith(_OF_THE_DISK):
            return HistoryError(
                f"{self.where} cannot be written ({error}), so see that its disk works and has room, "
                f"and keep {named('history_bytes')} below the disk's size."
            )
        # Any other text can quote what is in the file, and `/status` shows it to anyone.
        is_plain = name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        return self.damaged(str(error).partition(" (")[0] if is_plain else "a table is not as it was written")

    def _give_up(self, error: HistoryError) -> None:
        with suppress(sqlite3.Error):
            self.sql.rollback()
        self.is_writable = False
        self._report(error)

    def _report(self, error: HistoryError) -> None:
        if isinstance(error, DamagedError):
            self._damage = self._damage or str(error)
        self.trouble_since = self.trouble_since or time.time()
        self._dependency.fails(self._damage or error)
