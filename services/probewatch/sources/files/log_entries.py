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
    r"Probe (?:failed|errored)|probeType|SyncLoop \(probe\)|(?:ness|Startup) probe f(?:or|ailed)|prober\.go:\d+\]"
)
# JSON or YAML over many lines is read as a whole. A title or a code fence may come before it.
_DOCUMENT = re.compile(r"(?:[^\n\]]{0,200}\n){0,3}?\x1e?(?:\[\s*\{|\{[ \t]*\n|---[ \t]*\n\w+:|- \w+:)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_INDENT = re.compile(r"\t|#011|\\t|\\x09| {8}| {2,4}")  # This is klog's tab, as syslog or a terminal wrote it.
_CLOSER = re.compile(r" ?>(?: \w+=|$)")
_OBJECT = re.compile(r'\{ ?"')
_CSV_ENTRY = re.compile(HEADER.pattern + r'""\w')
_TIME_KEY = re.compile(r"(?i)time|^date$|^ts$")
_DECODER = json.JSONDecoder(strict=False)


_Place = tuple[object, ...]  # These keys lead to a text in an envelope.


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
        self._file = file
        self._on_bad = on_bad
        self._on_other = on_other
        self._place: _Place = ()  # The last entry was here, so the lines of its value are too.
        self._joiner = EntryJoiner()
        self._open: Found | None = None
        self._prefix = ""
        self._unclaimed = deque[_Line](maxlen=MAX_REVERSED_LINES)

    def __iter__(self) -> Iterator[Found]:
        for line in self._lines():
            yield from self._take(line)
        yield from self._close()
        self._give_up_unclaimed()

    def _lines(self) -> Iterator[_Line]:
        entries = read_entries(self._file, self._on_bad) if _DOCUMENT.match(self._file.start) else None
        for number, value in entries or self._file.lines(self._on_bad, MAX_LOG_LINE):
            if isinstance(value, str):
                value = _COLOUR.sub("", value).strip("\0\ufeff\x1a")
            try:
                texts = list(self._unwrapped(value, "", ()))
                if not texts:
                    self._give_up(number, str(value))
            except MALFORMED as error:
                self._on_bad(number, describe(error))
                continue
            for text, times in texts:
                for each in text.split("\n"):
                    if each := each.rstrip(" \r"):
                        yield _Line(number, each, times)

    def _unwrapped(self, value: object, times: str, place: _Place) -> Iterator[tuple[str, str]]:
        """The texts in an envelope that may be the kubelet's, each with the times that stand beside it."""
        if isinstance(value, str):
            yield from self._unwrapped_text(value, times, place)
        elif isinstance(value, list) and place[-1:] == ("MESSAGE",):
            # That is how journalctl gives text that is not UTF-8.
            yield from self._unwrapped_text(bytes(value).decode(errors="replace"), times, place)
        elif isinstance(value, list):
            times += _times_in(value)
            for index, item in enumerate(value):
                yield from self._unwrapped(item, times, (*place, index) if isinstance(item, str) else place)
        elif not isinstance(value, dict):
            return
        elif "ts" in value and "msg" in value and not HEADER.search(str(value["msg"])):
            yield json.dumps({"ts": value["ts"]} | value), ""
        elif "resourceLogs" in value:
            yield from self._unwrapped(list(otlp.log_records(value["resourceLogs"])), "", place)
        else:
            times += "".join(f" {value[key]}" for key in value if _TIME_KEY.search(str(key)))[:MAX_PREFIX]
            for key, field in value.items():
                yield from self._unwrapped(field, times, (*place, key))

    def _unwrapped_text(self, text: str, times: str, place: _Place) -> Iterator[tuple[str, str]]:
        if place == self._place and self._open and self._continuation(text) is not None:
            yield text, times  # It is a probe's output, which must not be taken for an envelope.
        elif not place and (row := _csv_row(text, is_expected=self._place[:1] == ("CSV",))):
            yield from self._unwrapped(row, times, ("CSV",))
        elif inner := _json_in(text):
            yield from self._unwrapped(inner.value, f"{times} {inner.before}", (*place, "JSON"))
        elif HEADER.search(text):
            self._place = place
            yield text, times
        elif place in ((), self._place) or text.startswith("\t") or _CLOSER.match(text):
            yield text, times

    def _take(self, line: _Line) -> Iterator[Found]:
        if self._open and (rest := self._continuation(line.text)) is not None:
            yield from self._join(rest)
            return
        header = None if line.text.startswith('{"ts"') else HEADER.search(line.text)
        if line.text.startswith('{"ts"') or header:
            yield from self._close()
            prefix = line.text[: header.start()] if header else ""
            self._open = Found(line.number, "", f"{line.times} {prefix}", 0)
            self._prefix = prefix
            value = self._reversed_value() if line.text.endswith("=<") else []
            self._give_up_unclaimed()
            for text in (line.text[len(prefix) :], *value):
                yield from self._join(text)
        elif not line.text.startswith("--"):  # journalctl and grep add such lines.
            if len(self._unclaimed) == MAX_REVERSED_LINES or len(line.text) > 16 * MAX_PREFIX:
                self._give_up_unclaimed()
            self._unclaimed.append(line)

    def _continuation(self, text: str) -> str | None:
        """The line as klog wrote it, if it is part of the open entry's value."""
        prefix = _prefix_pattern(re.sub(r"\d+", "0", self._prefix[:MAX_PREFIX])).match(text)
        rest = text[prefix.end() :] if prefix else text
        if prefix and (indent := _INDENT.match(rest)):
            return "\t" + rest[indent.end() :]
        if rest.startswith(("\t", " " * 8)):  # journalctl puts spaces for the prefix within one message.
            return "\t" + rest.lstrip(" ").removeprefix("\t") if rest.strip() != ">" else " >"
        if _CLOSER.match(rest):
            return " " + rest.lstrip()
        is_entry = HEADER.search(rest) or '{"ts"' in rest or rest.startswith("--")
        return "\t" + rest if prefix and not is_entry else None  # The journal can drop the tab.

    def _reversed_value(self) -> list[str]:
        """In a log that is newest first, a value's lines come before their entry, and its `>` before them."""
        value = []
        for line in reversed(self._unclaimed):
            if (rest := self._continuation(line.text)) is None:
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
            self._give_up(line.number, line.text)

    def _give_up(self, number: int, text: str) -> None:
        if ABOUT_PROBES.search(text):
            self._on_bad(number, "it is about a probe, but is no whole entry of the kubelet's log")
        else:
            self._on_other()


class _Inner(NamedTuple):
    before: str
    value: object


def _json_in(text: str) -> _Inner | None:
    """The JSON object or the quoted string that holds the entry, if the entry is not the text itself."""
    header = HEADER.search(text)
    starts = [found.start() for found in _OBJECT.finditer(text, 0, header.start() if header else MAX_PREFIX)][:3]
    if header and text.startswith('\\"', header.end()):
        starts.append(max(0, text.rfind('"', 0, header.start())))
    for start in starts:
        with suppress(json.JSONDecodeError):
            value, end = _DECODER.raw_decode(text, start)
            are_labels = end <= header.start() if header else _OBJECT.search(text, end)
            if not are_labels:
                return _Inner(text[:start], value)
    return None


def _csv_row(text: str, *, is_expected: bool) -> list[str] | None:
    """CSV doubles the quotes around an entry's message."""
    if is_expected or ('] ""' in text and _CSV_ENTRY.search(text)):
        with suppress(csv.Error):
            return next(csv.reader([text]), None)
    return None


def _times_in(row: Sequence[object]) -> str:
    """A row of a table has no keys, so any short cell may be its time."""
    return "".join(f" {cell}" for cell in row[:32] if isinstance(cell, str) and len(cell) < 40)


@lru_cache(maxsize=64)
def _prefix_pattern(prefix: str) -> re.Pattern[str]:
    """Matches the same prefix on later lines, where its numbers differ and grep has put `-` for `:`."""
    pattern = re.escape(prefix.removesuffix(" ")).replace("0", r"\d+").replace(":", "[:-]")
    return re.compile(pattern + ("(?: |$)" if prefix.endswith(" ") else ""))
