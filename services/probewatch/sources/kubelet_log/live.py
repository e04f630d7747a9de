"""What the live log's two followers share: lines in, observations out."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC

from msgspec import Struct
from msgspec.structs import replace

from probewatch.core import observations as seen
from probewatch.core.observations import LogLevel
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.sources.kubelet_log.klog import EntryJoiner, zone_offset
from probewatch.sources.kubelet_log.lines import parse_line
from probewatch.sources.values import MALFORMED, describe

log = logging.getLogger("probewatch")
MAX_LINE_BYTES = 1024 * 1024


class Position(Struct):
    """Where reading goes on after a restart. It always lies between two entries."""

    mark: str = ""  # This is the journal's cursor, or a digest of the file's start.
    mark_bytes: int = 0
    offset: int = 0
    utc_offset: int = 0


class LiveLog(ABC):
    def __init__(self, position: Position | None) -> None:
        self.position = position or Position()
        self.is_new = position is None
        self.on_entry: Callable[[str], None] = lambda _: None
        self.dependency = Dependency("kubelet_log")
        self.showed_successes = False  # Its old lines did, so the kubelet is in exact mode.
        self._joiner = EntryJoiner()

    @abstractmethod
    def read(self) -> list[seen.Observation]:
        """The next lines, without waiting. They end in `LogRead`, `LogPaused` or `LogLost` if there are no more."""

    @abstractmethod
    def descriptor(self) -> int | None:
        """Becomes readable when there may be more. It can change after each `read`."""

    def set_urgency(self, is_urgent: bool) -> None:  # noqa: B027 - a file's lines are never held back
        """Says whether the next line is worth CPU to get a few milliseconds sooner."""

    @abstractmethod
    def close(self) -> None: ...

    def _parse(self, line: str, now: float, written_at: float | None) -> list[seen.Observation]:
        """Text lines are in the kubelet's local time. A line whose time of writing is known reveals the zone."""
        found: list[seen.Observation] = []
        for entry in self._joiner.feed(line):
            try:
                parsed = parse_line(entry, written_at or now, UTC)
            except MALFORMED as error:
                metrics.DROPPED.labels("log_line").inc()
                log.warning("skipped a line of the kubelet's log, because %s", describe(error))
                found.append(seen.LogLost(now))
                continue
            if parsed is None:
                continue
            self.on_entry(entry)
            if not entry.startswith("{"):
                if written_at is not None:
                    self.position.utc_offset = zone_offset(parsed.at - written_at)
                parsed = replace(parsed, at=min(now, parsed.at - self.position.utc_offset))
            found.append(parsed)
        return found

    def _verbosity(self, history: list[seen.Observation]) -> list[seen.Observation]:
        """Old lines are not replayed, but they show how much the present kubelet logs."""
        level = LogLevel.QUIET
        for line in history:
            if isinstance(line, seen.KubeletStarted):
                level = LogLevel.QUIET
                self.showed_successes = False
            level = max(level, seen.verbosity_of(line))
            self.showed_successes |= isinstance(line, seen.ProbeSucceeded)
        return [] if level is LogLevel.QUIET else [seen.LogVerbosity(history[-1].at, level)]
