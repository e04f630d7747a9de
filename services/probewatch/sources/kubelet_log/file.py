"""Follows the kubelet's log in a file, through rotation and truncation."""

import glob
import os
import sys
import time
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO

from probewatch.core import observations as seen
from probewatch.settings.names import log_access_remedy, named
from probewatch.sources.kubelet_log.klog import EntryJoiner
from probewatch.sources.kubelet_log.live import MAX_LINE_BYTES, LiveLog, Position

CHUNK = 256 * 1024
MARK_BYTES = 256
HISTORY_BYTES = 4 * 1024 * 1024
FRESH = 60.0


class LogFile(LiveLog):
    """A file is known by its first bytes, so that it is found again under another name or as a copy."""

    def __init__(self, path: Path, position: Position | None) -> None:
        super().__init__(position)
        self._path = path
        self._file: BinaryIO | None = None
        self._later: list[Path] = []  # These rotated files are still to be read.
        self._offset = 0
        self._rest = b""
        self._overlong = False
        self._read_at = 0.0
        self._watcher: Any = None
        if sys.platform == "linux":
            from inotify_simple import INotify

            with suppress(OSError):  # If the node has run out of inotify instances, the file is polled.
                self._watcher = INotify(nonblocking=True)

    def descriptor(self) -> int | None:
        return self._watcher.fileno() if self._watcher else None

    def close(self) -> None:
        for each in (self._file, self._watcher):
            if each:
                each.close()

    def read(self) -> list[seen.Observation]:
        now = time.time()
        if self._watcher:
            self._watcher.read(timeout=0)
        try:
            found = self._read(now)
        except OSError as error:
            remedy = log_access_remedy() if isinstance(error, PermissionError) else f"Check {named('kubelet_log')}."
            self.dependency.fails(f"cannot read the kubelet's log {self._path}: {error.strerror}. {remedy}")
            if isinstance(error, FileNotFoundError):
                self.is_new = False  # A file that appears later holds only new lines, so it is read from its start.
            return [seen.LogLost(now)]
        self.dependency.works()
        return found

    def _read(self, now: float) -> list[seen.Observation]:
        if self._file is None:
            return self._begin(now)
        descriptor = self._file.fileno()
        if not self._is_marked(descriptor):
            return self._find_position(now)
        data = os.pread(descriptor, CHUNK, self._offset)
        found = self._take(data, now) if data else []
        if data and self.position.mark_bytes < MARK_BYTES:
            self._mark(descriptor)
        if len(data) == CHUNK:
            return found
        if self._later or self._was_replaced(descriptor):
            if os.fstat(descriptor).st_size == self._offset:
                self._open(self._later.pop(0) if self._later else self._path, 0)
            return found
        self._read_at = now
        return [*found, seen.LogRead(now)]

    def _begin(self, now: float) -> list[seen.Observation]:
        if not self.is_new:
            return self._find_position(now)
        with self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            start = max(0, status.st_size - HISTORY_BYTES)
            history = os.pread(file.fileno(), status.st_size - start, start)
        history = history[: history.rfind(b"\n") + 1]
        lines = [line.decode(errors="replace") for line in history.split(b"\n")[:-1]]
        if start > 0:
            lines = lines[1:]  # Reading began in the middle of this line.
        on_entry = self.on_entry
        self.on_entry = lambda _: None
        for line in lines[-20:]:
            self._parse(line, now, status.st_mtime)
        relevant = (line for line in lines if "SyncLoop" in line or "Kubelet version" in line)
        found = [each for line in [*relevant, *lines[-20:]] for each in self._parse(line, now, None)]
        self.on_entry = on_entry
        self.is_new = False
        self._open(self._path, start + len(history))
        return self._verbosity(found)

    def _find_position(self, now: float) -> list[seen.Observation]:
        """After a restart or a truncation, goes on in whichever file now has what was being read."""
        self._path.stat()
        rotated = [Path(name) for name in glob.glob(f"{glob.escape(str(self._path))}?*")]  # noqa: PTH207
        plain = (path for path in rotated if path.suffix not in (".gz", ".xz", ".zst", ".bz2") and path.is_file())
        files = [*sorted(plain, key=lambda path: path.stat().st_mtime), self._path]
        for index, path in reversed(list(enumerate(files))):
            with path.open("rb") as file:
                if self._is_marked(file.fileno()):
                    self._open(path, self.position.offset)
                    self._later = files[index + 1 :]
                    return []
        self._open(self._path, 0)
        return [seen.LogLost(0), seen.Clock(0)]

    def _open(self, path: Path, offset: int) -> None:
        file = path.open("rb", buffering=0)
        if self._file:
            self._file.close()
        self._file = file
        self._offset = offset
        self._rest = b""
        self._joiner = EntryJoiner()
        self.position.offset = offset
        self._mark(file.fileno())
        if self._watcher:
            with suppress(OSError):
                self._watcher.add_watch(path, 0x2)  # This is IN_MODIFY. The watch ends when the file is deleted.

    def _mark(self, descriptor: int) -> None:
        start = os.pread(descriptor, MARK_BYTES, 0)
        self.position.mark = blake2b(start, digest_size=8).hexdigest()
        self.position.mark_bytes = len(start)

    def _is_marked(self, descriptor: int) -> bool:
        start = os.pread(descriptor, self.position.mark_bytes, 0)
        same = not start or blake2b(start, digest_size=8).hexdigest() == self.position.mark
        return same and os.fstat(descriptor).st_size >= self.position.offset

    def _was_replaced(self, descriptor: int) -> bool:
        """The writer keeps to the renamed file until it reopens, which shows as content in the new one."""
        own = os.fstat(descriptor)
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        return not os.path.samestat(own, named) and (named.st_size > 0 or time.time() - own.st_mtime > FRESH)

    def _take(self, data: bytes, now: float) -> list[seen.Observation]:
        found: list[seen.Observation] = []
        written_at = now if now - self._read_at < FRESH else None
        position = self._offset - len(self._rest)
        *lines, self._rest = (self._rest + data).split(b"\n")
        self._offset += len(data)
        for line in lines:
            position += len(line) + 1
            if not self._overlong:
                found += self._parse(line.decode(errors="replace").strip("\r\0"), now, written_at)
            self._overlong = False
            if self._joiner.is_idle:
                self.position.offset = position
        if len(self._rest) > MAX_LINE_BYTES:
            self._rest = b""
            self._overlong = True
        return found
