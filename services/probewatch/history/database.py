"""Opens the history's file, and checks that it is ours, of a known format, and fed by the same input.

There is one connection, always inside a transaction. So rows are committed together with whatever says how far the
input has come, and a crash loses neither without the other.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from msgspec import msgpack

from probewatch.errors import ProbewatchError
from probewatch.settings.names import named

T = TypeVar("T")
FORMAT = 1
APPLICATION_ID = 0x70727762
LONGEST_QUESTION = 2.0  # A question holds up the input and every other reader, so it is stopped after this.
_PRAGMAS = (
    "locking_mode = EXCLUSIVE",  # A second `serve` on the same file is refused.
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "cache_size = -98304",
    "journal_size_limit = 67108864",
)


class TooSlowError(ProbewatchError):
    pass


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


class Database:
    """Without a path, it is a temporary file that goes with the process. `fed_by` names the input, in words."""

    def __init__(self, path: Path | None, fed_by: str) -> None:
        self.where = str(path or "the temporary history")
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

    def _prepare(self, fed_by: str) -> None:
        is_new = not self.value("SELECT count(*) FROM sqlite_schema")
        if not is_new and self.value("PRAGMA application_id") != APPLICATION_ID:
            raise ProbewatchError(f"{self.where} is another program's database. Change {named('history_file')}.")
        if (found := self.value("PRAGMA user_version")) > FORMAT:
            raise ProbewatchError(f"{self.where} has format {found}, and this release reads up to {FORMAT}. Upgrade.")
        for pragma in _PRAGMAS:
            self.sql.execute(f"PRAGMA {pragma}")
        if is_new:
            schema = (files(__package__) / "schema.sql").read_text("utf-8")
            self.sql.executescript(
                f"BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {schema}"
            )
        elif (before := self.load("fed_by", str)) != fed_by:
            raise ProbewatchError(
                f"{self.where} holds the history of {before}, and not of {fed_by}. Change {named('history_file')}."
            )
        self.save("fed_by", fed_by)
        self.sql.commit()

    def value(self, query: str, *values: object) -> Any:
        row = self.sql.execute(query, values).fetchone()
        return row[0] if row else None

    def save(self, name: str, value: object) -> None:
        self.sql.execute("INSERT OR REPLACE INTO saved VALUES (?, ?)", (name, msgpack.encode(value)))

    def load(self, name: str, shape: type[T]) -> T | None:
        encoded = self.value("SELECT value FROM saved WHERE name = ?", name)
        return None if encoded is None else msgpack.decode(encoded, type=shape)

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
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            raise TooSlowError(
                f"the search took over {LONGEST_QUESTION:.0f} s. Narrow it with namespace, or with since and until"
            ) from None
        finally:
            self.sql.set_progress_handler(None, 0)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """After a failed write, memory is ahead of the file. So the process ends, and its next start reads the file."""
        try:
            yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith("SQLITE_BUSY"):
                remedy = f"Another `probewatch serve` has it open. Stop that, or change {named('history_file')}."
            elif name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                remedy = f"Make room on its disk, and keep {named('history_bytes')} below the disk's size."
            else:
                remedy = f"Put a backup in its place, or move it away, or change {named('history_file')}."
            raise ProbewatchError(f"cannot use {self.where}: {error}. {remedy}") from error
