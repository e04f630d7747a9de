"""Opens users' files however they were saved, and keeps count of what could and could not be read."""

import gzip
import io
import json
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO, cast

from probewatch.errors import ProbewatchError

MAX_LINE = 64 * 1024 * 1024  # A list of every pod is one line.
MAX_ENTRY = 16 * 1024 * 1024
MAX_REPORTED = 20
START = 64 * 1024  # A file's kind is told from this many characters.
_PACKED = {b"PK\x03\x04": "zip", b"BZh9": "bzip2", b"\xfd7zX": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


class Skipped:
    """Reports the first few bad places, counts them all, and says at the end what was read."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self.report = report
        self.count = 0
        self.remarks: list[str] = []  # These go into the last line.
        self.shown_by: set[str] = set()  # These kinds of source were read, and can show a failed probe.
        self._tallies = defaultdict[tuple[str, str], Counter[bool]](Counter)

    def add(self, place: str, reason: str) -> None:
        self.count += 1
        if self.count <= MAX_REPORTED:
            self.report(f"{place}: skipped, because {reason}")

    def tally(self, label: str, unit: str) -> Counter[bool]:
        """A reader counts its lines or items here, by whether it understood them."""
        return self._tallies[label, unit]

    def close(self) -> None:
        read = ", ".join(
            f"{label} ({tally[True]:,} {unit}{'' if tally[True] == 1 else 's'} understood, {tally[False]:,} not)"
            for (label, unit), tally in self._tallies.items()
        )
        damage = [f"{self.count:,} damaged {'entry was' if self.count == 1 else 'entries were'} skipped"]
        self.report("; ".join([f"read {read or 'nothing'}", *(damage if self.count else []), *self.remarks]))


class TooDeepError(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is nested deeper than {limit:,} levels")


def check_size(size: int, label: str, line: int) -> None:
    if size > MAX_ENTRY:
        raise ProbewatchError(f"{label} line {line}: one value is larger than the limit of {MAX_ENTRY >> 20} MiB")


class Text(NamedTuple):
    """An open file. Its start has been read already, because standard input cannot be read twice."""

    label: str
    start: str
    rest: TextIO

    def chunks(self) -> Iterator[str]:
        yield self.start
        yield from iter(lambda: self.rest.read(START), "")

    def lines(self, on_bad: Callable[[int, str], None], limit: int = MAX_LINE) -> Iterator[tuple[int, str]]:
        start = io.StringIO(self.start)

        def next_line() -> str:
            line = start.readline()
            return line if line.endswith("\n") else line + self.rest.readline(limit - len(line))

        for number, line in enumerate(iter(next_line, ""), 1):
            if len(line) == limit and not line.endswith("\n"):
                on_bad(number, f"it is longer than the limit of {limit >> 20} MiB")
                while (rest := self.rest.readline(START)) and not rest.endswith("\n"):
                    pass
            else:
                yield number, line.removesuffix("\n")


class _Bytes(io.RawIOBase):
    """Counts what is read, and takes a damaged gzip stream's end as the end."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile, on_read: Callable[[int], None], on_cut: Callable[[], None]):
        self._file = cast(io.BufferedReader, file)
        self._on_read = on_read
        self._on_cut = on_cut
        self._cut = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = b"" if self._cut else self._file.read1(len(buffer))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            data = b""
            self._cut = True
            self._on_cut()
        buffer[: len(data)] = data
        self._on_read(len(data))
        return len(data)


@contextmanager
def open_text(path: Path, skipped: Skipped, progress: Callable[[int], None] = lambda _: None) -> Iterator[Text]:
    """`-` is standard input. Gzip and the encoding are told from the content."""
    label = "standard input" if str(path) == "-" else path.name

    def on_cut() -> None:
        skipped.add(f"the rest of {label}", "its compressed data is cut or damaged")

    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise ProbewatchError(f"cannot read {path}: {error.strerror}") from error
        stream = io.BufferedReader(_Bytes(file, progress, on_cut))
        if stream.peek().startswith(b"\x1f\x8b"):
            stream = io.BufferedReader(_Bytes(gzip.GzipFile(fileobj=stream), lambda _: None, on_cut))
        if packing := "tar" if stream.peek()[257:262] == b"ustar" else _PACKED.get(stream.peek()[:4]):
            raise ProbewatchError(f"{label} is a {packing} file: unpack it, and give the file or folder that it holds")
        if stream.peek().startswith(bytes(4)):  # `copytruncate` can leave zeros where the old lines were.
            while (hole := stream.peek()).startswith(b"\0"):
                stream.read(len(hole) - len(hole.lstrip(b"\0")))
        text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek()), errors="replace")
        yield Text(label, text.read(START), text)
