"""Finds where JSON can be read again after a damaged entry, because ijson stops at its first error."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import ijson

from probewatch.sources.files.json_parser import JsonParser
from probewatch.sources.files.reading import START, Text, TooDeepError, check_size

_CUT = re.compile(
    # Reading can go on at a line that opens a value, closes an array or is not indented, and between `}{`.
    r"\n(?:[ \t]*+(?=[{\[\]])|\}(?=\{)|(?=[^\s}]))"
    # Within a line, it can where one of Kubernetes' objects follows another. Those of `managedFields` only look alike.
    r'|\}, ?(?=\{"(?:apiVersion|kind|metadata)"(?![^{}]*"(?:fieldsV1|manager)"))'
)
_OPENS = re.compile(r"[{\]]|\[\s*(?:[\[\]{]|$)")  # A prefix such as `[INFO]` opens no array.
# They stand for the indentation of a piece that begins no line.
_WITHIN_A_LINE = 1 << 30
_AT_AN_OBJECT = 1 << 31
# `kubectl cluster-info dump` prints each container's log between these.
_LOG_START = "==== START logs for "
_LOG_END = "==== END logs for "
_DUMP_END = "Cluster info dumped to "


class _Piece(NamedTuple):
    line: int
    indent: int
    text: str


def read_json(file: Text, on_bad: Callable[[int, str], None]) -> Iterator[tuple[int, object]]:
    """Yields each entry with its line."""
    pieces = _without_logs(_pieces(file), on_bad)
    again = deque[_Piece]()
    held: list[_Piece] = []  # These are the pieces since the last whole entry.
    parser = JsonParser([])
    size = 0
    line = 1

    def next_piece() -> _Piece | None:
        return again.popleft() if again else next(pieces, None)

    while (piece := next_piece()) or parser.depth:
        reason = "the file ends inside it"
        if piece:
            line = piece.line
            text = piece.text
            if not parser.depth:
                held = []
                size = 0
                text = _without_prefix(piece, on_bad)
            held.append(piece)
            size += len(text)
            check_size(size, file.label, held[0].line)
            if parser.lists and size > len(text) and _is_sibling(held[0], piece):
                reason = "it has lost its end"
            else:
                reason = _feed(parser, text) if text else ""
        if parser.entries and piece:
            yield from ((held[0].line, entry) for entry in parser.entries)
            parser.entries.clear()
            held = [piece]
            size = 0
        if reason:
            # A cut entry takes the next ones for its own fields, so those are read again.
            damaged = held[0]
            again.extendleft(reversed(held[1:]))
            while (piece := next_piece()) and not _follows(damaged, piece, parser):
                line = piece.line
            last = max(damaged.line, piece.line - 1) if piece else None
            extent = "" if last == damaged.line else f" (up to line {last})" if last else " (up to the file's end)"
            on_bad(damaged.line, reason + extent)
            if piece is None:
                return
            again.appendleft(piece)
            parser = JsonParser(parser.lists if len(parser.lists) < 8 else [])
    if parser.lists:
        on_bad(line, "the file ends inside a List")


def _feed(parser: JsonParser, text: str) -> str:
    """Returns what is wrong with the text. ijson's own message would quote it."""
    try:
        parser.feed(text)
    except TooDeepError as error:
        return str(error)
    except (ijson.JSONError, ValueError, ArithmeticError):
        return "it is not valid JSON"
    return ""


def _is_sibling(first: _Piece, piece: _Piece) -> bool:
    """An item that is cut after a `[` would take the next items for its own, and still be valid. Indentation tells."""
    if piece.indent != first.indent or first.indent > 256 or not piece.text.startswith("{"):
        return False
    return first.text.startswith("{\n" + " " * (first.indent + 1))


def _follows(damaged: _Piece, piece: _Piece, parser: JsonParser) -> bool:
    """Whether the piece can be the next entry, and not a part of the damaged one."""
    if piece.indent == _AT_AN_OBJECT:
        return bool(parser.lists)
    if piece.text[0] == "]":
        return piece.indent < damaged.indent
    return piece.indent <= damaged.indent and piece.indent != _WITHIN_A_LINE and "{" in piece.text


def _without_prefix(piece: _Piece, on_bad: Callable[[int, str], None]) -> str:
    """A log may have put a time or a pod's name before an entry."""
    text = piece.text.lstrip(", \t\n\x1a")
    if not text or _OPENS.match(text):
        return text
    if (start := text.find('{"')) >= 0:
        return text[start:]
    on_bad(piece.line, "it is not a JSON object")
    return ""


def _pieces(file: Text) -> Iterator[_Piece]:
    line = 1
    indent = 0
    rest = ""
    for chunk in file.chunks():
        text = rest + chunk.replace("\ufeff", "").replace("\x1e", "")
        at = 0
        for cut in _CUT.finditer(text):
            next_indent = _indent_after(cut[0])
            if 0 < indent < next_indent and text[at] == "{" and cut.end() - at < START:
                continue  # It is within an item, and a whole item is decoded much faster than its parts.
            yield _Piece(line, indent, text[at : cut.end()])
            line = line + text.count("\n", at, cut.end())
            indent = next_indent
            at = cut.end()
        rest = text[at:]
        if len(rest) > START:  # The end is kept, because a cut may begin in it.
            yield _Piece(line, indent, rest[:-256])
            line = line + rest.count("\n", 0, -256)
            indent = _WITHIN_A_LINE
            rest = rest[-256:]
    if rest:
        yield _Piece(line, indent, rest)


def _indent_after(cut: str) -> int:
    if cut.startswith("}"):
        return _AT_AN_OBJECT
    return 0 if cut.endswith("}") else len(cut) - 1


def _without_logs(pieces: Iterator[_Piece], on_bad: Callable[[int, str], None]) -> Iterator[_Piece]:
    for piece in pieces:
        if piece.text.startswith(_DUMP_END):
            continue
        if not piece.text.startswith(_LOG_START):
            yield piece
        elif not any(_LOG_END in each.text for each in pieces):
            on_bad(piece.line, "the container's log that begins here has no end")
