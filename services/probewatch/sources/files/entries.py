"""Builds entries from a parser's events. An entry is a whole value, or one item of an array or a Kubernetes List."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from probewatch.errors import ProbewatchError

MAX_ENTRY = 16 * 1024 * 1024


class TooDeepError(ValueError):
    pass


class EntryBuilder:
    """Takes ijson's events. The arrays that hold entries are never built, so that memory does not grow with them."""

    def __init__(self, max_depth: int) -> None:
        self.built: list[object] = []
        self.lists: list[bool] = []  # These are the open arrays of entries. True is a List's `items`.
        self._max_depth = max_depth
        self._parents: list[Any] = []
        self._open: Any = None
        self._key: Any = None
        self._has_items = False

    @property
    def is_between_entries(self) -> bool:
        return self._open is None

    def take(self, events: Iterable[tuple[str, Any]]) -> None:
        container, key, parents = self._open, self._key, self._parents  # This loop runs for every token of a file.
        for event, value in events:
            if event == "map_key":
                key = value
            elif event == "end_map" or event == "end_array":
                if container is None:
                    if self.lists.pop():  # The List's other fields follow, and are of no use.
                        container, self._has_items = {}, True
                        parents.append(None)
                    continue
                finished, container = container, parents.pop()
                if container is None:
                    if not self._has_items:
                        self.built.append(finished)
                    self._has_items = False
            elif event == "start_array" and (container is None or (key == "items" and self._is_outermost(container))):
                self.lists.append(container is not None)
                self._check_depth()
                container, self._has_items = None, False
                parents.clear()
            else:
                is_start = event == "start_map" or event == "start_array"
                if is_start:
                    value = {} if event == "start_map" else []
                elif type(value) is Decimal:  # ijson's own option for floats refuses large integers.
                    value = float(value)
                if type(container) is dict:
                    container[key] = value
                elif container is not None:
                    container.append(value)
                elif not is_start:
                    self.built.append(value)
                if is_start:
                    parents.append(container)
                    container = value
                    if len(parents) > 16:
                        self._check_depth()
        self._open, self._key = container, key

    def _is_outermost(self, container: object) -> bool:
        return len(self._parents) == 1 and type(container) is dict

    def _check_depth(self) -> None:
        if len(self.lists) + len(self._parents) > self._max_depth:
            raise TooDeepError(f"it is nested deeper than {self._max_depth:,} levels")


def check_size(size: int, label: str, line: int) -> None:
    if size > MAX_ENTRY:
        raise ProbewatchError(f"{label} line {line}: one value is larger than the limit of {MAX_ENTRY >> 20} MiB")
