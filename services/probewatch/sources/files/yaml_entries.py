"""Feeds a file of any size to PyYAML one item at a time, so that a damaged item spoils no other."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import yaml

from probewatch.sources.files.entries import EntryBuilder, TooDeepError, check_size
from probewatch.sources.files.reading import Text

MAX_DEPTH = 200
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ITEM = re.compile(r" *-(?= |$)")
_MARKER = re.compile(r"---|\.\.\.|items:\s*$|==== (START|END) logs for ")
_KEY = re.compile(r"\w+:")
_LIST_FIELDS = {"apiVersion", "kind", "metadata"}


def read_yaml(file: Text, on_bad: Callable[[int, str], None]) -> Iterator[tuple[int, object]]:
    """Yields each entry with its line."""
    for line, piece in _pieces(file, on_bad):
        builder = EntryBuilder(MAX_DEPTH)
        try:
            builder.take(_events(piece, partial(on_bad, line)))
        except TooDeepError as error:
            on_bad(line, str(error))
        except yaml.YAMLError:  # PyYAML's own message would quote the text.
            on_bad(line, "it is not valid YAML")
        for entry in builder.built:
            if entry and not (isinstance(entry, dict) and entry.keys() <= _LIST_FIELDS):
                yield line, entry


def _pieces(file: Text, on_bad: Callable[[int, str], None]) -> Iterator[tuple[int, str]]:
    """Cuts at documents, at the items of a List or a bare sequence, and where a document's first key comes again."""
    piece: list[str] = []
    first = size = 0
    lines = file.lines(on_bad)
    for number, line in lines:
        marker, item = _MARKER.match(line), _ITEM.match(line)
        if piece and (marker or _ends(piece[0], line, item)):
            yield first, "\n".join(piece)
            piece, size = [], 0
        if marker and marker[1] == "START":  # `kubectl cluster-info dump` prints each container's log.
            if not any("==== END logs for " in each for _, each in lines):
                on_bad(number, "the container's log that begins here has no end")
        elif not marker and (piece or (line.strip() and not line.lstrip().startswith("#"))):
            first, size = first if piece else number, size + len(line) + 1
            check_size(size, file.label, first)
            piece.append(line)
    if piece:
        yield first, "\n".join(piece)


def _ends(first_line: str, line: str, item: re.Match[str] | None) -> bool:
    if item is None and line[:1] in ("", " ", "#"):
        return False
    if first_item := _ITEM.match(first_line):
        return item is None or item.end() <= first_item.end()
    key = _KEY.match(first_line)
    return key is not None and line.startswith(key[0])


def _events(piece: str, on_bad: Callable[[str], None]) -> Iterator[tuple[str, Any]]:
    """PyYAML's events under ijson's names. An alias is followed only to a scalar, so that aliases cannot multiply."""
    anchors: dict[str | None, object] = {}
    awaits_key: list[bool | None] = [None]  # It is None in a sequence.
    has_subject = [False]
    for event in yaml.parse(piece, _LOADER):
        if isinstance(event, yaml.CollectionEndEvent):
            has_subject.pop()
            yield "end_array" if awaits_key.pop() is None else "end_map", None
        elif isinstance(event, yaml.NodeEvent):
            is_key = awaits_key[-1]
            if is_key is not None:
                awaits_key[-1] = not is_key
            if isinstance(event, yaml.CollectionStartEvent):
                is_map = isinstance(event, yaml.MappingStartEvent)
                awaits_key.append(True if is_map else None)
                has_subject.append(False)
                yield "start_map" if is_map else "start_array", None
                continue
            if isinstance(event, yaml.ScalarEvent):
                is_null = not event.style and event.value in ("", "~", "null")
                anchors[event.anchor] = None if is_null else event.value
            if is_key and anchors.get(event.anchor) in ("involvedObject", "regarding"):
                if has_subject[-1]:  # The later Event's fields replace the earlier one's.
                    on_bad("it has run together with the next Event")
                has_subject[-1] = True
            yield "map_key" if is_key else "string", anchors.get(event.anchor)
