"""Makes a `journalctl --follow` print new entries at once.

journald writes an entry at once, but tells its readers up to half a second later, to spare them wake-ups. It writes
through a memory map, which inotify does not report. So a thread reads the header of each open journal file, which
counts its entries, and wakes `journalctl` when that changes. Reading a header costs far less than a wake-up does.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

LOOK_EVERY = 0.025
LOOK_EVERY_WHEN_URGENT = 0.004  # This costs more CPU than all the rest of a quiet agent.
REOPEN_EVERY = 1.0  # journald rotates its files. Until then it is left to tell of new entries itself.
HEADER_BYTES = 208  # Every version of the format has at least so many, and the count of entries is among them.
MAX_FILES = 16
# A journal that is written all the time would keep `journalctl` and the agent awake, so wake-ups are rationed.
WAKES_A_SECOND = 20
WAKES_AT_ONCE = 100


class Ration:
    def __init__(self) -> None:
        self._left = float(WAKES_AT_ONCE)
        self._counted_at = 0.0

    def take(self, now: float) -> bool:
        self._left = min(WAKES_AT_ONCE, self._left + (now - self._counted_at) * WAKES_A_SECOND)
        self._counted_at = now
        if self._left < 1:
            return False
        self._left -= 1
        return True


class JournalWaker:
    """`folder` has a link to each folder of journal files. Any change in it makes `journalctl` look at them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[int] = []
        self.is_urgent = False
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        self._thread.join(1)  # It may be stuck on the disk.

    def _run(self) -> None:
        ration = Ration()
        headers: list[bytes] = []
        wakes_due = 0
        reopen_at = 0.0
        while not self._is_closed:
            now = time.monotonic()
            try:
                if now >= reopen_at:
                    reopen_at = now + REOPEN_EVERY
                    self._reopen()
                before = headers
                headers = [os.pread(file, HEADER_BYTES, 0) for file in self._files]
                if headers != before:
                    wakes_due = 2  # The header changes just before the entry can be found, so one may come too soon.
                if wakes_due and ration.take(now):
                    wakes_due -= 1
                    os.utime(self._folder)
            except OSError:
                self._close_files()  # The entries then come when journald tells of them.
            time.sleep(self._pause())
        self._close_files()

    def _pause(self) -> float:
        if not self._files:
            return REOPEN_EVERY / 10
        return LOOK_EVERY_WHEN_URGENT if self.is_urgent else LOOK_EVERY

    def _reopen(self) -> None:
        self._close_files()
        # An archived file has an @ in its name, and no service logs to a user's file.
        paths = [path for path in self._folder.glob("*/*.journal") if "@" not in path.name and "user-" not in path.name]
        for path in paths[:MAX_FILES]:
            with suppress(OSError):
                self._files.append(os.open(path, os.O_RDONLY))

    def _close_files(self) -> None:
        while self._files:
            os.close(self._files.pop())
