"""What the annotations of a workload or a Node say. A value that cannot be read is a mistake, and hides nothing."""

from functools import lru_cache
from typing import NamedTuple

from probewatch.contracts.text import printable
from probewatch.contracts.times import parse_time
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.state import WorkloadHealth

IGNORE = "probewatch/ignore"
MIN_READY = "probewatch/min-ready"
SILENCE_UNTIL = "probewatch/silence-until"


class Intent(NamedTuple):
    is_ignored: bool = False
    min_ready: int | None = None
    silenced_until: float = 0
    mistakes: tuple[str, ...] = ()


_PLAIN = Intent()


def intent_of(health: ClusterHealth, workload: WorkloadHealth) -> Intent:
    annotations = health.annotations_of(workload)
    if not annotations:
        return _PLAIN
    return _read(annotations.get(IGNORE), annotations.get(MIN_READY), annotations.get(SILENCE_UNTIL))


def intent_of_node(health: ClusterHealth, name: str | None) -> Intent:
    node = health.nodes.get(name) if name else None
    return _read(None, None, node.annotations.get(SILENCE_UNTIL)) if node and node.annotations else _PLAIN


@lru_cache(maxsize=1024)
def _read(ignore: str | None, min_ready: str | None, silence_until: str | None) -> Intent:
    intent = _PLAIN
    mistakes = []
    if ignore is not None:
        intent = intent._replace(is_ignored=ignore.strip().lower() == "true")
        if ignore.strip().lower() not in ("true", "false"):
            mistakes.append(f'{IGNORE} is "{printable(ignore)}", and not "true" or "false"')
    if min_ready is not None:
        if min_ready.isascii() and min_ready.strip().isdecimal():
            intent = intent._replace(min_ready=int(min_ready))
        else:
            mistakes.append(f'{MIN_READY} is "{printable(min_ready)}", and not a whole number')
    if silence_until is not None:
        try:
            intent = intent._replace(silenced_until=parse_time(silence_until.strip()))
        except ValueError:
            mistakes.append(f'{SILENCE_UNTIL} is "{printable(silence_until)}", and not a time like 2026-03-04T18:00Z')
    return intent._replace(mistakes=tuple(mistakes))
