"""Lays a history out on a time axis. Places are thousandths of its width."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from probewatch.contracts.records import Change
from probewatch.contracts.times import to_datetime
from probewatch.contracts.wording import describe, tone
from probewatch.core.selection import Rollout

WIDTH = 1000
MAX_LANES = 120
MAX_MARKS_PER_LANE = 400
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
    "found_ready": "good",
    "node_not_ready": "bad",
}


class Span(NamedTuple):
    left: int
    width: int
    tone: str


class Mark(NamedTuple):
    left: int
    tone: str
    change: Change
    text: str


class Lane(NamedTuple):
    owner: str
    name: str
    first: Change  # It says which pod or node the lane is about.
    spans: list[Span]
    marks: list[Mark]


class Axis:
    def __init__(self, changes: list[Change], until: float | None, rollouts: Sequence[Rollout] = ()) -> None:
        start = min([changes[0].time.timestamp(), *(each.time for each in rollouts)])
        end = max(changes[-1].time.timestamp(), until or 0)
        margin = max(5, (end - start) * 0.02)
        self.start = start - margin
        self.end = end + margin
        self.last = end

    def place(self, at: float) -> int:
        return round(WIDTH * (min(at, self.end) - self.start) / (self.end - self.start))

    def span(self, start: float, end: float, shade: str) -> Span:
        return Span(self.place(start), max(0, self.place(end) - self.place(start)), shade)

    def ticks(self) -> Iterator[tuple[int, str]]:
        length = self.end - self.start
        step = next((step for step in _STEPS if length / step <= 9), int(length / 9))
        if step < 60:
            pattern = "%H:%M:%S"
        elif length < 86400:
            pattern = "%H:%M"
        else:
            pattern = "%d %b %H:%M"
        for at in range(int(self.start // step + 1) * step, int(self.end), step):
            yield self.place(at), to_datetime(at).strftime(pattern)


class _LaneKey(NamedTuple):
    """Lanes are sorted by this. Nodes come first, because they can explain what their pods show."""

    is_pod: bool
    owner: str
    pod_uid: str
    name: str


def _lane_of(change: Change) -> _LaneKey:
    subject = "restarts" if change.kind == "restarted" else change.probe
    name = " · ".join(filter(None, [change.container, subject]))
    return _LaneKey(change.pod is not None, change.pod or f"node {change.node}", change.pod_uid or "", name)


def lay_out(changes: list[Change], axis: Axis) -> tuple[list[Lane], int]:
    """Returns the first lanes, and how many there are. Where they are too many, those with trouble go first."""
    by_lane: dict[_LaneKey, list[Change]] = defaultdict(list)
    pod_ends: dict[str, float] = {}
    for change in changes:
        by_lane[_lane_of(change)].append(change)
        if change.pod_uid and change.kind in ("gone", "finished"):
            pod_ends.setdefault(change.pod_uid, change.time.timestamp())
    lanes = []
    quiet = {key for key, own in by_lane.items() if all(tone(each.kind) in ("good", "plain") for each in own)}
    troubled_owners = {key.owner for key in by_lane.keys() - quiet}
    chosen = sorted(by_lane, key=lambda key: (key.is_pod, key.owner not in troubled_owners, key))[:MAX_LANES]
    for key in sorted(chosen):
        shown = by_lane[key][-MAX_MARKS_PER_LANE:]
        default_name = "pod" if key.is_pod else "node"
        spans = list(_spans(shown, axis, pod_ends.get(key.pod_uid, axis.last)))
        marks = [Mark(axis.place(each.time.timestamp()), tone(each.kind), each, describe(each)) for each in shown]
        lanes.append(Lane(key.owner, key.name or default_name, shown[0], spans, marks))
    return lanes, len(by_lane)


def _spans(changes: list[Change], axis: Axis, end: float) -> Iterator[Span]:
    shade = None
    since = 0.0
    for change in changes:
        at = change.time.timestamp()
        if change.kind == "gap":
            yield axis.span(at, at + (change.duration_seconds or 0), "unseen")
        elif change.kind in _SPANS or change.kind in ("node_back", "node_ready"):
            if shade:
                yield axis.span(since, at, shade)
            is_kill = change.kind == "failed" and change.probe != "readiness"
            shade = None if is_kill else _SPANS.get(change.kind)
            since = at
    if shade and end > since:
        yield axis.span(since, end, shade)
