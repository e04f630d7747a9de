"""Finds the kubelet's own entries in a saved log, whatever was put around them."""

import csv
import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from probewatch.sources.files import otlp
from probewatch.sources.files.documents import read_entries
from probewatch.sources.files.reading import Text
from probewatch.sources.kubelet_log.klog import HEADER, EntryJoiner
from probewatch.sources.values import MALFORMED, describe

MAX_LOG_LINE = 1024 * 1024
MAX_PREFIX = 1024
MAX_REVERSED_LINES = 256
ABOUT_PROBES = re.compile(
    r"Probe (?:failed|errored)|probeType|SyncLoop \(probe\)|ness probe for \W*\w|prober\.go:\d+\]"
)
_DOCUMENT = re.compile(r"[\s\x1e]*(?:\[\s*\{|\{[ \t]*\n|---[ \t]*\n\w+:|- \w+:)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_INDENT = re.compile(r"\t|#011|\\t|\\x09| {8}| {2,4}")  # This is klog's tab, as syslog or a terminal wrote it.
_CLOSER = re.compile(r" ?>(?: \w+=|$)")
_TIME_KEY = re.compile(r"(?i)time|^date$|^ts$")
_DECODER = json.JSONDecoder(strict=False)


class Found(NamedTuple):
    line: int
    entry: str  # It is klog text or JSON, as the kubelet wrote it.
    surroundings: str  # It is the prefix, or the times in the envelope.
    lines: int = 1


class _Line(NamedTuple):
    number: int
    text: str
    times: str = ""


class EntryFinder:
    def __init__(self, file: Text, on_bad: Callable[[int, str], None], on_other: Callable[[], None]) -> None:
        self._file, self._on_bad, self._on_other = file, on_bad, on_other
        self._field: object = None  # An envelope's last entry was under this key.
        self._joiner = EntryJoiner()
        self._open: Found | None = None
        self._unclaimed = deque[_Line](maxlen=MAX_REVERSED_LINES)

    def __iter__(self) -> Iterator[Found]:
        for line in self._lines():
            yield from self._take(line)
        yield from self._close()
        self._give_up_unclaimed()

    def _lines(self) -> Iterator[_Line]:
        entries = read_entries(self._file, self._on_bad) if _DOCUMENT.match(self._file.start) else None
        for number, value in entries or self._file.lines(self._on_bad, MAX_LOG_LINE):
            try:
                if isinstance(value, str):
                    value = _COLOUR.sub("", value).strip("\0\ufeff\x1a")
                texts = list(self._unwrapped(value))
            except MALFORMED as error:
                self._on_bad(number, describe(error))
                continue
            for text, times in texts or [(value if isinstance(value, str) else repr(value), "")]:
                for each in text.split("\n"):
                    if each.rstrip(" \r"):
                        yield _Line(number, each.rstrip(" \r"), times)

    def _unwrapped(self, value: object, times: str = "", key: object = None) -> Iterator[tuple[str, str]]:
        """The texts in an envelope that are the kubelet's, each with the times that stand beside it."""
        if isinstance(value, str):
            inner = _decoded(value) if self._open is None or key or not _INDENT.match(value) else None
            if inner and not (self._open and self._continuation(value, self._open) is not None):
                yield from self._unwrapped(inner[1], f"{times} {inner[0]}")
            elif key is not None and (key == self._field or HEADER.search(value)):
                self._field = key
                yield value, times
        elif isinstance(value, list):
            if key == "MESSAGE":  # That is how journalctl gives text that is not UTF-8.
                value = [bytes(value).decode(errors="replace")]
            for index, item in enumerate(value):
                yield from self._unwrapped(item, times or _times_in(value), index if key is None else key)
        elif isinstance(value, dict):
            if "ts" in value and "msg" in value and not HEADER.search(str(value["msg"])[:MAX_PREFIX]):
                yield json.dumps({"ts": value["ts"]} | value, default=float), ""
            elif "resourceLogs" in value:
                yield from self._unwrapped(list(otlp.log_records(value["resourceLogs"])))
            else:
                times += "".join(f" {value[each]}" for each in value if _TIME_KEY.search(each))[:MAX_PREFIX]
                for name, field in value.items():
                    yield from self._unwrapped(field, times, name)

    def _take(self, line: _Line) -> Iterator[Found]:
        if self._open and (rest := self._continuation(line.text, self._open)) is not None:
            yield from self._join(rest)
            return
        header = None if line.text.startswith('{"ts"') else HEADER.search(line.text)
        if line.text.startswith('{"ts"') or header:
            yield from self._close()
            prefix = line.text[: header.start()] if header else ""
            self._open = Found(line.number, prefix, f"{line.times} {prefix[-MAX_PREFIX:]}", 0)
            value = self._reversed_value(self._open) if line.text.endswith("=<") else []
            self._give_up_unclaimed()
            for text in (line.text[len(prefix) :], *value):
                yield from self._join(text)
        elif not line.text.startswith("--"):  # journalctl and grep add such lines.
            if len(self._unclaimed) == MAX_REVERSED_LINES or len(line.text) > 16 * MAX_PREFIX:
                self._give_up_unclaimed()
            self._unclaimed.append(line)

    def _continuation(self, text: str, opened: Found) -> str | None:
        """The line as klog wrote it, if it is part of the open entry's value."""
        prefix = _prefix_pattern(re.sub(r"\d+", "0", opened.entry[:MAX_PREFIX])).match(text)
        rest = text[prefix.end() :] if prefix else text
        if indent := _INDENT.match(rest):
            return "\t" + (rest[indent.end() :] if prefix else rest.lstrip(" ").removeprefix("\t"))
        if _CLOSER.match(rest):
            return " " + rest.lstrip()
        is_entry = HEADER.search(rest) or '{"ts"' in rest or rest.startswith("--")
        return "\t" + rest if prefix and not is_entry else None  # The journal can drop the tab.

    def _reversed_value(self, opened: Found) -> list[str]:
        """In a log that is newest first, a value's lines come before their entry, and its `>` before them."""
        value = []
        for line in reversed(self._unclaimed):
            if (rest := self._continuation(line.text, opened)) is None:
                break
            value.append(rest)
            if len(value) > 1 and rest.startswith(" >"):
                for _ in value:
                    self._unclaimed.pop()
                return value
        return []

    def _join(self, text: str) -> Iterator[Found]:
        if self._open:
            self._open = self._open._replace(lines=self._open.lines + 1)
            for entry in self._joiner.feed(text):
                yield self._open._replace(entry=entry)
            if self._joiner.is_idle:
                self._open = None

    def _close(self) -> Iterator[Found]:
        if self._open:
            self._open = self._open._replace(lines=self._open.lines - 1)
            yield from self._join(" >")

    def _give_up_unclaimed(self) -> None:
        while self._unclaimed:
            line = self._unclaimed.popleft()
            if ABOUT_PROBES.search(line.text):
                self._on_bad(line.number, "it is about a probe, but is no whole entry of the kubelet's log")
            else:
                self._on_other()


def _decoded(text: str) -> tuple[str, object] | None:
    """What comes before a JSON value, a quoted string or a CSV row in the text, and that value."""
    header = HEADER.search(text)
    if header and not text.startswith(('\\"', '""'), header.end()) and '{"' not in text[: header.start()]:
        return None
    if header and text.startswith('""', header.end()):
        with suppress(csv.Error):
            return "", next(csv.reader([text]))
    starts = [found.start() for found in re.finditer(r'\{"', text[:MAX_PREFIX])][:3]
    if header and text.startswith('\\"', header.end()):
        starts.append(max(0, text.rfind('"', 0, header.start())))
    for start in starts:
        with suppress(json.JSONDecodeError):
            value, end = _DECODER.raw_decode(text, start)
            if end > header.start() if header else '{"' not in text[end:]:  # Labels may come before the entry.
                return text[:start], [value]
    return None


def _times_in(row: Sequence[object]) -> str:
    """A row of a table has no keys, so any short cell may be its time."""
    return " ".join(cell for cell in row[:32] if isinstance(cell, str) and len(cell) < 40)


@lru_cache(maxsize=64)
def _prefix_pattern(prefix: str) -> re.Pattern[str]:
    """Matches the same prefix on later lines, where its numbers differ and grep has put `-` for `:`."""
    pattern = re.escape(prefix.removesuffix(" ")).replace("0", r"\d+").replace(":", "[:-]")
    return re.compile(pattern + ("(?: |$)" if prefix.endswith(" ") else ""))
