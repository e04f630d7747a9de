"""Parses JSON with ijson as it arrives. An entry is a whole value, or one item of an array or a Kubernetes List."""

import json
import re
from contextlib import suppress
from decimal import Decimal

import ijson
import msgspec

from probewatch.sources.files.reading import TooDeepError

MAX_DEPTH = 1000
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
# ijson refuses these. A shell's `echo` leaves them in strings, and `cat` or journalctl between values.
_CONTROL_TO_SPACE = bytes.maketrans(bytes(range(32)), b" " * 32)
# ijson 3.6 corrupts its memory on an integer of over 4,300 digits, which may arrive in two parts.
_MANY_DIGITS = re.compile(rb"(?<!\d)(\d{2100})\d+")


class JsonParser:
    """`ijson.items` does not fit: it takes one path for a whole file, and has no bound on nesting."""

    def __init__(self, lists: list[bool]) -> None:
        """`lists` are those that were open where an earlier parser stopped."""
        self.entries: list[object] = []
        self.lists: list[bool] = []  # These arrays are open, and are never built. True is a List's `items`.
        self.depth = 0  # It is 0 between entries.
        self._builder = ijson.ObjectBuilder()
        self._events = ijson.sendable_list()
        self._parser = ijson.basic_parse_coro(self._events, multiple_values=True)
        self._previous: object = None
        self._is_rest_of_list = False
        self._send("".join('{"items":[' if is_items else "[" for is_items in lists))

    def feed(self, text: str) -> None:
        """The commas between entries are supplied here, because cut and joined files have too many or too few."""
        body = text.rstrip(", \t\n")
        if not self.depth and (entries := _whole_entries(body)):
            self.entries += entries
            return
        if not self.depth and self.lists and self._previous != ("start_array", None) and not body.startswith("]"):
            self._send(",")
        self._send(body)
        if self.depth:
            self._send(text[len(body) :])

    def _send(self, text: str) -> None:
        try:
            if text:
                self._parser.send(_MANY_DIGITS.sub(rb"\1", text.encode().translate(_CONTROL_TO_SPACE)))
        finally:  # The entries before an error are whole.
            for event in self._events:
                self._take(*event)
                self._previous = event
            self._events.clear()

    def _take(self, event: str, value: object) -> None:
        if event == "start_array" and (not self.depth or (self.depth, self._previous) == (1, ("map_key", "items"))):
            self.lists.append(self.depth == 1)
            self._builder = ijson.ObjectBuilder()
            self.depth = 0
            self._is_rest_of_list = False
        elif event == "end_array" and not self.depth:
            if self.lists.pop():
                self._is_rest_of_list = True
                self._take("start_map", None)
        else:
            # ijson's own option for floats refuses large integers.
            self._builder.event(event, float(value) if type(value) is Decimal else value)
            self.depth += _DEPTH_CHANGE.get(event, 0)
            if not self.depth:
                if not self._is_rest_of_list:
                    self.entries.append(self._builder.value)
                self._is_rest_of_list = False
        if len(self.lists) + self.depth > MAX_DEPTH:
            raise TooDeepError(MAX_DEPTH)


def _whole_entries(text: str) -> list[object]:
    """Most text comes as whole entries, which msgspec builds several times faster than events can."""
    if text.startswith("{") and text.endswith("}"):
        # Python's own decoder also takes the NaN and the lone surrogates that Python writes.
        for decode in (msgspec.json.decode, json.loads):
            with suppress(ValueError, RecursionError):
                return list(decode(f"[{text}]"))
    return []
