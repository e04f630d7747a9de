"""The syntax of the kubelet's log: klog text, with values over several lines, or JSON."""

import json
import re
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from probewatch.sources.values import Json, text, unix_time

MAX_ENTRY = 256 * 1024
# A saved `journalctl` or syslog line has a prefix before the kubelet's own.
_SYSLOG_PREFIX = re.compile(r"(?:\w{3} [ \d]\d [\d:.]+|\d{4}-\d\d-\d\dT\S+) \S+ [\w.-]+(?:\[\d+\])?: ")
HEADER = re.compile(r"[IWEF](\d\d)(\d\d) (\d\d):(\d\d):(\d\d)\.(\d{6}) +\d+ [^\]]{1,200}\] ")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_MESSAGE = re.compile(_QUOTED)
PAIR = re.compile(rf'\s(\w+)=({_QUOTED}|"[^\n]*|<\n(?:\t[^\n]*\n)*+ >|&?[\w.]*\{{[^}}]*\}}|\[[^\]]*\]|\S*)')
_WHOLE_OUTPUT = re.compile(rf" output=(?:{_QUOTED}|<\n\t)")
_FREE_TEXT = ("output", "err")
# A plain word, a small number, an IP address, or a URL that is past the place for a login.
_HARMLESS_WORD = re.compile(
    r"""[(\\"]*(?:[A-Z]?[a-z]{1,16}|\d{1,5}|\d{1,3}\.[\d.:]{0,18}|https?://[\w.:\[\]-]+/[a-z/._-]{0,40})[)\\":,.]*"""
)
_GO_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|.)")
_SIMPLE_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Entry(NamedTuple):
    at: float
    message: str
    rest: str | Json

    def fields(self) -> Json:
        """Parsed only on demand, because few lines matter."""
        if isinstance(self.rest, dict):
            return self.rest
        return {key: value_of(_uncut(key, raw)) for key, raw in PAIR.findall(self.rest)}


class EntryJoiner:
    """Joins the lines of a value that klog wrote between `<` and ` >`."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._size = 0

    @property
    def is_idle(self) -> bool:
        return not self._lines

    def feed(self, line: str) -> list[str]:
        if prefix := _SYSLOG_PREFIX.match(line):
            line = re.sub(r"^(?:#011| {8})", "\t", line[prefix.end() :])
        whole = []
        if self._lines and (HEADER.match(line) or line.startswith('{"ts"')):  # The value was never closed.
            whole.append("\n".join([*self._lines, " >"]))
            self._lines = []
            self._size = 0
        closes = not self._lines or line.startswith(" >") or line == ">"
        if not self._lines and not line.endswith("=<"):
            return [*whole, line]
        if closes or self._size < MAX_ENTRY:
            if line == ">":
                self._lines.append(" >")
            elif closes or line.startswith("\t"):
                self._lines.append(line)
            else:
                self._lines.append("\t" + line)
            self._size += len(line) + 1
        if closes and not line.endswith("=<"):
            whole.append("\n".join(self._lines))
            self._lines = []
            self._size = 0
        return whole


def parse_entry(entry: str, near: float, zone: tzinfo) -> Entry | None:
    """Text lines carry no year and no zone. `near` is a time within months of the line."""
    if entry.startswith("{"):
        fields = json.loads(entry)
        stamp = fields["ts"]
        is_milliseconds = isinstance(stamp, int | float) and stamp > 1e11
        return Entry(unix_time(stamp / 1000 if is_milliseconds else stamp), text(fields.get("msg", "")), fields)
    header = HEADER.match(entry)
    if not header:
        return None
    message = _MESSAGE.match(entry, header.end())
    at = _nearest([int(part) for part in header.groups()], near, zone)
    return Entry(at, message[0][1:-1], entry[message.end() :]) if message else Entry(at, "", "")


def has_whole_output(entry: str) -> bool:
    return bool(_WHOLE_OUTPUT.search(entry))


def zone_offset(ahead_by: float) -> int:
    """The time zone that best explains a clock reading so many seconds ahead of UTC."""
    return round(ahead_by / 900) * 900 if abs(ahead_by) < 14.2 * 3600 else 0


def _nearest(parts: list[int], near: float, zone: tzinfo) -> float:
    month, day, hour, minute, second, micro = parts
    year = datetime.fromtimestamp(near, UTC).year
    times = []
    for each in (year, year - 1, year + 1):
        for fold in (0, 1):  # An hour occurs twice when summer time ends.
            try:
                times.append(datetime(each, month, day, hour, minute, second, micro, zone, fold=fold).timestamp())
            except ValueError:
                break  # This year has no 29 February.
            if abs(times[-1] - near) < 1800:
                return times[-1]
    if not times:
        raise ValueError("its date does not exist")
    return min(times, key=lambda time: abs(time - near))


def _uncut(key: str, raw: str) -> str:
    """A pager cuts a line at the screen's edge, and marks it with `>`. A name that is cut would be another name."""
    is_cut = not _MESSAGE.fullmatch(raw) if raw.startswith('"') else raw.endswith(">") and not raw.startswith("<")
    if not is_cut or key == "probeResult":
        return raw
    if key not in _FREE_TEXT:
        raise ValueError("it is cut short, as a pager does it. Save the log with `journalctl --no-pager`")
    kept = raw[1:].rstrip(">…\\")
    whole_words, _, last_word = kept.rpartition(" ")
    # Half a password or a token would not be redacted, so the word that was cut stays only if it cannot be one.
    return '"' + (kept if _HARMLESS_WORD.fullmatch(last_word) else whole_words) + '…"'


def value_of(raw: str) -> object:
    if raw.startswith('"') and raw.endswith('"'):
        return _GO_ESCAPE.sub(_unescape, raw[1:-1]) if "\\" in raw else raw[1:-1]
    if raw.startswith("<\n"):
        return "\n".join(line[1:] for line in raw.split("\n")[1:-1])
    if raw.startswith(('{"', '["')):
        return json.loads(raw)
    return raw


def _unescape(found: re.Match[str]) -> str:
    code = found[1]
    if len(code) == 1:
        return _SIMPLE_ESCAPES.get(code, code)
    point = int(code[1:], 16)
    return "\ufffd" if (code[0] == "x" and point > 0x7F) or point > 0x10FFFF else chr(point)
