"""Lays a history out on a time axis. Places are percentages of its width."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from probewatch.contracts.records import Change
from probewatch.contracts.times import to_datetime
from probewatch.contracts.wording import describe, tone

MAX_LANES = 120
MAX_MARKS = 400  # of one lane
_STEPS = (10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 7 * 86400, 30 * 86400, 365 * 86400)
_SPANS = {
    "failing": "doubtful",
    "failed": "bad",
    "never_ready": "bad",
    "pod_unready": "bad",
    "found_unready": "bad",
    "node_silent": "unseen",
    "errored": "unseen",
    "stalled": "unseen",
    "passed": "good",
    "recovered": "good",
    "pod_ready": "good",
}


class Span(NamedTuple):
    left: float
    width: float
    tone: str


class Mark(NamedTuple):
    left: float
    tone: str
    change: Change
    text: str


class Lane(NamedTuple):
    owner: str
    name: str
    spans: list[Span]
    marks: list[Mark]


class Axis:
    def __init__(self, changes: list[Change], until: float | None) -> None:
        start, end = changes[0].time.timestamp(), max(changes[-1].time.timestamp(), until or 0)
        margin = max(5, (end - start) * 0.02)
        self.start, self.end, self.last = start - margin, end + margin, end

    def place(self, at: float) -> float:
        return round(100 * (min(at, self.end) - self.start) / (self.end - self.start), 3)

    def span(self, start: float, end: float, shade: str) -> Span:
        return Span(self.place(start), round(self.place(end) - self.place(start), 3), shade)

    def ticks(self) -> Iterator[tuple[float, str]]:
        length = self.end - self.start
        step = next((step for step in _STEPS if length / step <= 9), int(length / 9))
        pattern = "%H:%M:%S" if step < 60 else "%H:%M" if length < 86400 else "%d %b %H:%M"
        for at in range(int(self.start // step + 1) * step, int(self.end), step):
            yield self.place(at), to_datetime(at).strftime(pattern)


def lay_out(changes: list[Change], axis: Axis) -> list[Lane]:
    grouped: dict[tuple[bool, str, str, str], list[Change]] = defaultdict(list)
    for change in changes:
        name = " · ".join(filter(None, [change.container, "restarts" if change.kind == "restarted" else change.probe]))
        grouped[change.pod is None, change.pod or f"node {change.node}", change.pod_uid or "", name].append(change)
    ends = {c.pod_uid: c.time.timestamp() for c in reversed(changes) if c.pod_uid and c.kind in ("gone", "finished")}
    return [
        Lane(
            owner,
            name or ("gaps and restarts" if is_node else "pod"),
            list(_spans(own[-MAX_MARKS:], axis, ends.get(uid, axis.last))),
            [Mark(axis.place(c.time.timestamp()), tone(c.kind), c, describe(c)) for c in own[-MAX_MARKS:]],
        )
        for (is_node, owner, uid, name), own in sorted(grouped.items())
    ]


def _spans(changes: list[Change], axis: Axis, end: float) -> Iterator[Span]:
    shade, since = None, 0.0
    for change in changes:
        at = change.time.timestamp()
        if change.kind == "gap":
            yield axis.span(at, at + (change.duration_seconds or 0), "unseen")
        elif change.kind in _SPANS or change.kind == "node_back":
            if shade:
                yield axis.span(since, at, shade)
            is_kill = change.kind == "failed" and change.probe != "readiness"
            shade, since = None if is_kill else _SPANS.get(change.kind), at
    if shade and end > since:
        yield axis.span(since, end, shade)
