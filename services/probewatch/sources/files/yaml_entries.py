"""Feeds a file of any size to PyYAML one item at a time, so that a damaged item spoils no other."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import yaml

from probewatch.sources.files.reading import Text, TooDeepError, check_size
from probewatch.sources.values import MASKED

MAX_DEPTH = 200
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ITEM = re.compile(r" *-(?= |$)")
_MARKER = re.compile(r"---|\.\.\.|items:\s*$|==== (START|END) logs for ")
_KEY = re.compile(r"\w+:")
_LIST_FIELDS = {"apiVersion", "kind", "metadata"}
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MASK_AS_TEXT = "\ue000"  # A mask is put into finished YAML, where its first star would begin an alias.


def read_yaml(file: Text, on_bad: Callable[[int, str], None]) -> Iterator[tuple[int, object]]:
    """Yields each entry with its line."""
    for line, piece in _pieces(file, on_bad):
        try:
            for entry in _entries(piece, partial(on_bad, line)):
                if entry and not (isinstance(entry, dict) and entry.keys() <= _LIST_FIELDS):
                    yield line, entry
        except TooDeepError as error:
            on_bad(line, str(error))
        except yaml.YAMLError:  # PyYAML's own message would quote the text.
            on_bad(line, "it is not valid YAML")


def _pieces(file: Text, on_bad: Callable[[int, str], None]) -> Iterator[tuple[int, str]]:
    """Cuts at documents, at the items of a List or a bare sequence, and where a document's first key comes again."""
    piece: list[str] = []
    first = size = 0
    lines = file.lines(on_bad)
    for number, line in lines:
        marker = _MARKER.match(line)
        item = _ITEM.match(line)
        if piece and (marker or _ends(piece[0], line, item)):
            yield first, "\n".join(piece)
            piece = []
            size = 0
        if marker and marker[1] == "START":  # `kubectl cluster-info dump` prints each container's log.
            if not any("==== END logs for " in each for _, each in lines):
                on_bad(number, "the container's log that begins here has no end")
        elif not marker and (piece or (line.strip() and not line.lstrip().startswith("#"))):
            first = first if piece else number
            size = size + len(line) + 1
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


def _entries(piece: str, on_bad: Callable[[str], None]) -> list[object]:
    """`yaml.load` does not fit: deep nesting crashes it, and aliases can multiply without end."""
    open_nodes: list[list[object]] = [[]]
    anchors: dict[str | None, object] = {}
    for event in yaml.parse(piece.replace(MASKED, _MASK_AS_TEXT), _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([])
            if len(open_nodes) > MAX_DEPTH + 1:
                raise TooDeepError(MAX_DEPTH)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = _scalar(event)
            open_nodes[-1].append(anchors[event.anchor])
        elif isinstance(event, yaml.AliasEvent):
            open_nodes[-1].append(anchors.get(event.anchor))
        elif isinstance(event, yaml.SequenceEndEvent):
            items = open_nodes.pop()
            open_nodes[-1] += items if len(open_nodes) == 1 else [items]
        elif isinstance(event, yaml.MappingEndEvent):
            items = open_nodes.pop()
            keys = [key if isinstance(key, str) else "" for key in items[::2]]
            if keys.count("involvedObject") + keys.count("regarding") > 1:  # The later one replaces the earlier.
                on_bad("it has run together with the next Event")
            open_nodes[-1].append(dict(zip(keys, items[1::2], strict=True)))
    return open_nodes[0]


def _scalar(event: yaml.ScalarEvent) -> object:
    """It has the type that it would have in JSON. A time stays text."""
    text = event.value.replace(_MASK_AS_TEXT, MASKED)
    if event.style:
        return text
    return int(text) if _INTEGER.fullmatch(text) else _WORDS.get(text.lower(), text)
