"""Reads a saved kubelet log, and gives its lines back in the order of their times."""

import math
import pickle
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from probewatch.core import observations as seen
from probewatch.core.observations import LogLevel
from probewatch.sources.files.envelopes import MENTION
from probewatch.sources.files.log_entries import EntryFinder, Found
from probewatch.sources.files.objects import METADATA, key_pattern
from probewatch.sources.files.reading import Skipped, Text
from probewatch.sources.kubelet_log.klog import HEADER, has_whole_output, parse_entry, zone_offset
from probewatch.sources.kubelet_log.lines import parse_line
from probewatch.sources.values import MALFORMED, describe, unix_time

# A prefix gives the zone if its time is this near to the kubelet's, on this share of the lines. A CI's prefix tells
# when the log was printed, which fits only by chance.
PREFIX_FIT = 20.0
FITTING_SHARE = 0.8
DAY = 86400
CLOCK_EVERY = 0.2  # Lines that only show the time are kept this far apart.
_JSON_ENTRY = re.compile(r'\bts\\*"?: ?1[\d.]{9}')
_KUBELETS_OWN = re.compile(r"SyncLoop|\b(?:prober|kubelet\w*)\.go:\d")
_CONTAINERS = key_pattern("containers")
_LOG_NAME = re.compile(r"kubelet.*\.log")
_OLD_PROBE_LINE = re.compile(r'\] (?:Readiness|Liveness|Startup) probe for "')
# The prober's message has been cut or shortened, or has lost its quotes.
_UNKNOWN_PROBE_LINE = re.compile(r'prober\.go:\d+\] (?!"(?:[^"….]|\.(?!\.))*")|\] \W{0,8}Probe failed(?!" )')
_DATE = re.compile(
    r"(?<!\d)(?:(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,]\d+)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
    r"|(1\d{9})(?:\.\d+|(?:\d{3}){0,3}))(?!\w)"
)


def is_kubelet_log(file: Text) -> bool:
    """Exporters of Events log with klog too, a kubelet logs the Events that it cannot send, and a dump holds both."""
    if "==== START logs for " in file.start:
        return False
    has_entry = HEADER.search(file.start) or ("msg" in file.start and _JSON_ENTRY.search(file.start))
    before = file.start[: has_entry.start()] if has_entry else file.start
    if METADATA.search(before) and _CONTAINERS.search(before):
        return False  # A pod's status can quote its container's last lines.
    if MENTION.search(file.start):
        return bool(has_entry and _KUBELETS_OWN.search(file.start))
    return bool(has_entry or _LOG_NAME.search(file.label))


class _Dated(NamedTuple):
    at: float
    has_zone: bool
    offset: int | None  # It is that of the kubelet's zone, if the date shows it.


class SavedLog:
    """`near` is a time within months of the log, for lines with no year. `zone` overrules the lines' prefixes."""

    def __init__(self, file: Text, skipped: Skipped, near: float, zone: tzinfo | None) -> None:
        self.label = file.label
        self._skipped = skipped
        self._near = near
        self._zone = zone
        self._tally = skipped.tally(file.label, "line")
        self._offsets = Counter[int | None]()  # None counts the dated lines that fit no zone.
        self._level = LogLevel.QUIET
        self._kept_at = 0.0
        self._last_kept: tuple[float, bool, int | None] | None = None
        self._without_output = self._first_without_output = 0
        self._has_date = self.lacks_year = self._is_too_old = False
        # The lines are sorted in a temporary database, because a log can be larger than memory.
        self._sorter = sqlite3.connect("")
        self._sorter.execute("CREATE TABLE lines (at, is_local, offset, line)")
        for found in EntryFinder(file, self._on_bad, lambda: self._tally.update([False])):
            try:
                self._add(found)
            except MALFORMED as error:
                self._on_bad(found.line, describe(error), found.lines)
        self._tell_what_is_missing()

    @property
    def offset_from_prefixes(self) -> int | None:
        fitting = Counter({offset: lines for offset, lines in self._offsets.items() if offset is not None})
        if not fitting or fitting.total() < FITTING_SHARE * self._offsets.total():
            return None
        return fitting.most_common(1)[0][0]

    def span(self) -> tuple[float, float] | None:
        """The first and last time of the lines whose zone is not known, read as UTC."""
        if self.offset_from_prefixes is not None:
            return None
        first, last = self._sorter.execute("SELECT min(at), max(at) FROM lines WHERE is_local").fetchone()
        return None if first is None else (first, last)

    def read(self, skipped: Skipped, offset: int = 0) -> Iterator[seen.Observation]:
        """`offset` is that of the lines whose zone is not known."""
        if (usual := self.offset_from_prefixes) is not None:
            # The offset changes when summer time does.
            true_time = "at - is_local * coalesce(offset, ?)"
            offset = usual
        else:
            true_time = "at - is_local * ?"
        calls: set[seen.Observation] = set()
        last_at = 0.0
        repeats = 0
        for at, pickled in self._sorter.execute(f"SELECT {true_time}, line FROM lines ORDER BY 1, rowid", [offset]):
            line = replace(pickle.loads(pickled), at=at)
            if at != last_at or len(calls) > 1000:
                last_at = at
                calls = set()
            if line in calls:  # No probe is called twice in a microsecond, so this is from exports that overlap.
                repeats += 1
                continue
            if isinstance(line, seen.ProbeLine):
                calls.add(line)
            yield line
        if repeats:
            skipped.report(f"{self.label} repeats {repeats:,} of its probe results, and each is counted once")

    def close(self) -> None:
        self._sorter.close()

    def _add(self, found: Found) -> None:
        is_text = not found.entry.startswith("{")
        dated = _date_of(found) if is_text else None
        line = parse_line(found.entry, dated.at if dated else self._near, self._zone or UTC)
        if line is None:
            raise ValueError("it is no entry of the kubelet's log")
        if type(line) is seen.LogLine and _OLD_PROBE_LINE.search(found.entry):
            self._is_too_old = True
            raise ValueError("it is in the form of a kubelet from before 1.21")
        if type(line) is seen.LogLine and _UNKNOWN_PROBE_LINE.search(found.entry):
            raise ValueError("it is about a probe, but is cut short or in a form that is not known")
        offset = dated.offset if dated else None
        if dated and dated.has_zone and self._zone is None:
            self._offsets[offset] += 1
        self._near = unix_time(line.at)
        self._level = max(self._level, seen.verbosity_of(line))
        self._tally[True] += found.lines
        self._has_date |= bool(dated) or not is_text
        self.lacks_year |= not self._has_date
        if is_text and isinstance(line, seen.ProbeFailed) and not has_whole_output(found.entry):
            self._first_without_output = self._first_without_output or found.line
            self._without_output += 1
        if type(line) is not seen.LogLine or abs(line.at - self._kept_at) >= CLOCK_EVERY:
            self._kept_at = line.at
            self._keep(line, is_text and self._zone is None, offset)

    def _keep(self, line: seen.Observation, is_local: bool, offset: int | None) -> None:
        self._last_kept = (line.at, is_local, offset)
        self._sorter.execute("INSERT INTO lines VALUES (?, ?, ?, ?)", (*self._last_kept, pickle.dumps(line)))

    def _on_bad(self, number: int, reason: str, lines: int = 1) -> None:
        self._tally[False] += lines
        self._skipped.add(f"{self.label} line {number}", reason)
        if self._last_kept:
            at, is_local, offset = self._last_kept
            self._keep(seen.LogLost(at), is_local, offset)

    def _tell_what_is_missing(self) -> None:
        if self._without_output:
            self._skipped.report(
                f"{self.label} line {self._first_without_output}: the probe's output is cut short or left out, "
                f"as a pager or grep does it. Such failures ({self._without_output:,}) are still counted."
            )
        if self._level > LogLevel.QUIET:
            self._skipped.shown_by.add("log")
        elif self._is_too_old:
            self._skipped.report(
                f"{self.label} is from a kubelet older than 1.21, which logs probes in a form that cannot be read. "
                "Give the node's Events or pods instead, as `kubectl get events,pods -A -o json` saves them."
            )
        elif self._tally[True]:
            self._skipped.report(
                f"{self.label} has no line about a probe's results. The kubelet logs those only at --v=1 or higher."
            )
        else:
            self._skipped.report(f"{self.label} has no entry of the kubelet's, in klog's text or in JSON")


def log_by_itself(file: Text, path: Path, skipped: Skipped, zone: tzinfo | None) -> SavedLog:
    """With no other file to date it by, a log is taken to be of the twelve months before it was saved."""
    saved_at = path.stat().st_mtime if path.is_file() else time.time()
    log = SavedLog(file, skipped, max(saved_at - 181 * DAY, 366 * DAY), zone)
    if log.lacks_year:
        skipped.remarks.append("the log names no year, so it is dated by when the file was saved")
    if log.span():
        skipped.remarks.append("the log's times are taken as UTC (see `replay --log-timezone`)")
    return log


def _date_of(found: Found) -> _Dated | None:
    """A date that fits the entry's own time in some zone is best. Any other gives only the year."""
    best = None
    for year, month, day, clock, zone, seconds in _DATE.findall(found.surroundings):
        with suppress(ValueError):
            written = f"{year}-{month}-{day}T{clock}{zone if zone.startswith(('+', '-')) else 'Z'}"
            at = unix_time(float(seconds) if seconds else datetime.fromisoformat(written).timestamp())
            entry = parse_entry(found.entry, at, UTC)
            ahead = entry.at - at if entry else math.inf
            if (zone or seconds) and abs(ahead - zone_offset(ahead)) <= PREFIX_FIT:
                return _Dated(at, True, zone_offset(ahead))
            if not seconds:  # A number that does not fit may be an ID or the time since boot.
                best = _Dated(at, bool(zone), None)
    return best
