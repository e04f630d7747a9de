"""Follows the kubelet's log in journald, through `journalctl`, and never waits for it.

A first `journalctl` prints the journal's last entries. They show the kubelet's verbosity, where to begin, and where the
backlog ends. A second one then follows the journal from the saved cursor.
"""

import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from probewatch.core import observations as seen
from probewatch.settings.names import log_access_remedy, named
from probewatch.sources.kubelet_log.journal_links import JournalLinks
from probewatch.sources.kubelet_log.journal_waker import JournalWaker
from probewatch.sources.kubelet_log.klog import EntryJoiner
from probewatch.sources.kubelet_log.live import MAX_LINE_BYTES, LiveLog, Position
from probewatch.sources.values import MALFORMED

CHUNK = 256 * 1024
HISTORY_LINES = 5000
HISTORY_TIMEOUT = 60.0
RESTART_AFTER = 5.0
# journald writes this under the unit's name once its rate limit lets the unit log again.
_SUPPRESSED = re.compile(r"Suppressed \d+ messages from \S+")


class JournalEntry(NamedTuple):
    cursor: str
    written_at: float
    text: str


class Journal(LiveLog):
    def __init__(self, unit: str, folder: Path | None, position: Position | None) -> None:
        super().__init__(position)
        self._command = ["journalctl", f"--unit={unit}", "--output=json", "--output-fields=MESSAGE", "--all", "--quiet"]
        self._links = JournalLinks(folder) if folder else None
        self._waker: JournalWaker | None = None
        if self._links:
            self._command.append(f"--directory={self._links.folder}")
        self._process: subprocess.Popen[bytes] | None = None
        self._rest = b""
        self._started_at = 0.0
        self._is_following = False
        self._history: list[seen.Observation] = []
        self._last_of_history: JournalEntry | None = None
        self._resumes_at: str | None = None
        self._backlog_end: float = 0
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`

    def descriptor(self) -> int | None:
        return self._process.stdout.fileno() if self._process and self._process.stdout else None

    def set_urgency(self, is_urgent: bool) -> None:
        if self._waker:
            self._waker.is_urgent = is_urgent

    def close(self) -> None:
        self._stop()
        self._stderr.close()
        if self._waker:
            self._waker.close()
        if self._links:
            self._links.close()

    def read(self) -> list[seen.Observation]:
        now = time.time()
        try:
            return self._read(now)
        except OSError as error:
            self._stop()
            remedy = f"Check {named('journal_unit', 'journal_dir')}. {log_access_remedy()}"
            self.dependency.fails(f"cannot read the kubelet's journal: {str(error).rstrip('.')}. {remedy}")
            return [seen.LogLost(now)]

    def _read(self, now: float) -> list[seen.Observation]:
        descriptor = self.descriptor()
        if descriptor is None:
            if now - self._started_at <= RESTART_AFTER:
                return [seen.LogLost(now)]
            self._ask_for_history(now)
            return [seen.LogPaused(0)]
        try:
            data = os.read(descriptor, CHUNK)
        except BlockingIOError:
            if not self._is_following and now - self._started_at > HISTORY_TIMEOUT:
                raise OSError(f"journalctl gave no answer in {HISTORY_TIMEOUT:.0f} s") from None
            # While journalctl has yet to send the backlog, an empty pipe is not the log's end.
            return [seen.LogRead(now) if self._is_following and not self._backlog_end else seen.LogPaused(0)]
        if not data:
            if self._is_following:
                raise OSError(self._error_text() or "journalctl ended")
            return self._follow()
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[: 8 * MAX_LINE_BYTES]
        entries = [_decode(line) for line in lines]
        if self._is_following:
            return [found for entry in entries for found in self._take(entry, now)]
        self._add_to_history([entry for entry in entries if entry], now)
        return [seen.LogPaused(0)]

    def _ask_for_history(self, now: float) -> None:
        self._started_at = now
        self._is_following = False
        self._history = []
        self._last_of_history = None
        self._stderr.truncate(0)
        self._stderr.seek(0)
        if self._links:
            self._links.renew()
            self._waker = self._waker or JournalWaker(self._links.folder)
        self._run(f"--lines={1 if self.position.mark else HISTORY_LINES}")

    def _add_to_history(self, entries: list[JournalEntry], now: float) -> None:
        on_entry = self.on_entry
        self.on_entry = lambda _: None
        for entry in entries:
            self._history += self._parse(entry.text, now, entry.written_at)
            self._last_of_history = entry
        self.on_entry = on_entry

    def _follow(self) -> list[seen.Observation]:
        last = self._last_of_history
        history = self._history
        self._history = []
        if last is None:
            raise OSError(self._error_text() or "it has no entry of that unit that this user may read")
        found = []
        if self.position.mark:
            self._backlog_end = last.written_at
        else:
            found = self._verbosity(history)
            self.position.mark = last.cursor
        # From the cursor itself and not after it: if another entry comes first, the journal has dropped some.
        self._is_following = True
        self._resumes_at = self.position.mark
        self._run("--follow", "--lines=all", f"--cursor={self.position.mark}")
        self.dependency.works()
        return found

    def _take(self, entry: JournalEntry | None, now: float) -> list[seen.Observation]:
        if entry is None:
            return [seen.LogLost(0)]
        expected = self._resumes_at
        self._resumes_at = None
        if entry.written_at >= self._backlog_end:
            self._backlog_end = 0
        if entry.cursor == expected:
            return []
        found = self._parse(entry.text, now, entry.written_at)
        if self._joiner.is_idle:
            self.position.mark = entry.cursor
        if expected or _SUPPRESSED.fullmatch(entry.text):
            return [seen.LogLost(0), *found, seen.Clock(0)]  # As the last item, a loss would mean the log's end.
        return found

    def _run(self, *options: str) -> None:
        # The new pipe is opened first, so that it gets another number and the event loop notices the change.
        process = subprocess.Popen(
            [*self._command, *options], stdout=subprocess.PIPE, stderr=self._stderr, stdin=subprocess.DEVNULL
        )
        self._stop()
        self._process = process
        self._rest = b""
        self._joiner = EntryJoiner()
        os.set_blocking(self.descriptor() or 0, False)

    def _error_text(self) -> str:
        self._stderr.seek(0)
        return " ".join(self._stderr.read(300).decode(errors="replace").split())

    def _stop(self) -> None:
        """It hardly waits for the process, which may be stuck on the disk. `subprocess` reaps it later."""
        if self._process and self._process.stdout:
            self._process.kill()
            self._process.stdout.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.1)
            self._process = None


def _decode(line: bytes) -> JournalEntry | None:
    try:
        entry = json.loads(line)
        message = entry.get("MESSAGE") or ""
        if isinstance(message, list):  # That is how journalctl gives text that is not UTF-8.
            message = bytes(message).decode(errors="replace")
        return JournalEntry(entry["__CURSOR"], int(entry["__REALTIME_TIMESTAMP"]) / 1e6, str(message))
    except MALFORMED:
        return None
