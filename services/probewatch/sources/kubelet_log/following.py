"""Opens the configured log, and hands its lines over as soon as they are written."""

import asyncio
import math
import time
from collections.abc import Callable
from pathlib import Path

from probewatch.core import observations as seen
from probewatch.settings import Settings
from probewatch.sources.kubelet_log.file import LogFile
from probewatch.sources.kubelet_log.journal import Journal
from probewatch.sources.kubelet_log.live import LiveLog, Position

SHORTEST_PAUSE = 2.5  # A process that runs reads the log at least once a second.
_ENDS = (seen.LogRead, seen.LogLost, seen.LogPaused)


def open_log(settings: Settings, position: Position | None = None) -> LiveLog | None:
    if settings.kubelet_log == "journal":
        return Journal(settings.journal_unit, settings.journal_dir, position)
    return LogFile(Path(settings.kubelet_log), position) if settings.kubelet_log else None


class LogFollower:
    """Call `drain` before using any other source, so that the log's earlier lines come first.

    After a pause of the process, it leaves the log unread for `wait_after_pause` seconds. A verdict names its pod only
    by name, so pod status must first tell of the pods that began in the pause.
    """

    def __init__(
        self, source: LiveLog | None, receive: Callable[[list[seen.Observation]], None], wait_after_pause: float = 0
    ) -> None:
        self._source = source
        self._receive = receive
        self._wait_after_pause = wait_after_pause if source else 0
        self._drained_at = math.inf
        self._waits_until: float | None = None
        self._descriptor: int | None = None
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def step(self) -> seen.Observation | None:
        """Hands over one chunk. Returns the observation that ended the log, if there is no more."""
        if self._source is None:
            return seen.LogLost(0)
        found = self._source.read()
        self._receive(found)
        return found[-1] if found and isinstance(found[-1], _ENDS) else None

    @property
    def is_waiting(self) -> bool:
        """The last `drain` left the log unread."""
        return self._waits_until is not None

    def drain(self) -> None:
        now = time.monotonic()
        if self._waits_until is None and now - self._drained_at > SHORTEST_PAUSE:
            self._waits_until = now + self._wait_after_pause
        if self._waits_until is not None and now < self._waits_until:
            self._listen_to(None)
            return
        while self.step() is None:
            pass
        self._waits_until = None
        self._drained_at = time.monotonic()
        self._listen_to(self._source.descriptor() if self._source else None)

    async def run(self) -> None:
        try:
            while not self._failure.done():
                self.drain()
                await asyncio.wait([self._failure], timeout=1 if self._descriptor or not self._source else 0.1)
            self._failure.result()
        finally:
            self._listen_to(None)

    def _listen_to(self, descriptor: int | None) -> None:
        if descriptor == self._descriptor:
            return
        loop = asyncio.get_running_loop()
        if self._descriptor is not None:
            loop.remove_reader(self._descriptor)
        if descriptor is not None:
            loop.add_reader(descriptor, self._on_readable)
        self._descriptor = descriptor

    def _on_readable(self) -> None:
        try:
            self.drain()
        except Exception as error:  # The event loop would only log it, and the lines would be lost.
            self._listen_to(None)
            self._failure.set_exception(error)
