"""Lays out the charts that share a subject's time axis. Across is in thousandths of it, and up in hundredths."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from probewatch.contracts.records import Change
from probewatch.contracts.times import HOUR, hour_of
from probewatch.core.availability.phases import Phase
from probewatch.core.problems.conditions import POD_ENDS
from probewatch.history.totals import ProbeHour
from probewatch.queries.axis import Axis, Span

MAX_PHASES = 20_000
MAX_PROBES = 6
MOST_BARS = 120
_BARS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, 24 * HOUR)
_OF_A_RUN = ("failing", "failed", "never_ready", "cause_changed", "passed", "recovered")
_SEVERITY = {"down": 3, "degraded": 2, "unknown": 1}


class Step(NamedTuple):
    left: int
    right: int
    phase: Phase


class Replicas(NamedTuple):
    steps: list[Step]
    most: int
    drawn_from: int  # Before this place the phases are too many, or are no longer kept.


class Bar(NamedTuple):
    since: float
    failures: float
    is_inexact: bool


class ProbeChart(NamedTuple):
    name: str
    bar_seconds: int
    bars: list[Bar]
    most: float
    failing: list[Span]  # A run of failures was going on.
    hours: list[ProbeHour]
    longest_seconds: float
    throttling: list[tuple[float, float]]  # These are times and shares.

    @property
    def counted(self) -> float:
        return sum(each.failures for each in self.hours)

    @property
    def has_latency(self) -> bool:
        return any(each.mean_seconds is not None for each in self.hours)

    @property
    def has_throttling(self) -> bool:
        return bool(self.throttling) or any(each.throttled_share is not None for each in self.hours)


def replicas_chart(latest_first: Iterable[Phase], axis: Axis, known: tuple[float, float], kept_from: float) -> Replicas:
    """Of the phases that are too short to have a width, the worst at each place is drawn on top."""
    found = []
    instants: dict[int, Step] = {}
    until = min(axis.until, known[1])
    start = max(axis.since, known[0], kept_from)
    for phase in islice(latest_first, MAX_PHASES):
        if until <= start:
            break
        since = min(until, max(phase.time / 1000, start))
        step = Step(axis.place(since), axis.place(until), phase)
        if step.left < step.right:
            found.append(step)
        elif since < until and phase.condition in _SEVERITY:
            instants[step.left] = max(step, instants.get(step.left, step), key=lambda each: _weight(each.phase))
        until = since
    unknown = Phase(condition="unknown")
    for since, end in ((max(axis.since, kept_from), known[0]), (known[1], axis.until)):
        if axis.place(since) < axis.place(end):
            found.append(Step(axis.place(since), axis.place(end), unknown))
    # A short outage comes last, so that the brief degradation that led up to it cannot cover it.
    found = sorted([*sorted(found), *instants.values()], key=lambda each: each.phase.condition == "down")
    most = max((max(each.phase.ready, each.phase.wanted) for each in found), default=0)
    drawn_from = until if until > start else kept_from
    return Replicas(found, max(1, most), axis.place(drawn_from))


def _weight(phase: Phase) -> tuple[int, int]:
    return _SEVERITY.get(phase.condition, 0), -phase.ready


def probe_charts(hours: list[ProbeHour], changes: list[Change], axis: Axis) -> tuple[list[ProbeChart], int]:
    """Returns those of the probes that failed most, and how many are left out. The changes are in order of time."""
    hours_of: dict[str, list[ProbeHour]] = defaultdict(list)
    for hour in hours:
        if hour.hour + HOUR > axis.since:
            hours_of[f"{hour.container} · {hour.probe or 'mixed'}"].append(hour)
    changes_of: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.kind in POD_ENDS:  # It ends the runs of all the pod's probes.
            for own in changes_of.values():
                own.append(change)
        elif change.probe:
            changes_of[f"{change.container} · {change.probe}"].append(change)
    charts = [_chart(name, hours_of[name], changes_of[name], axis) for name in sorted({*hours_of, *changes_of})]
    charts = [each for each in charts if each.bars or each.failing or each.counted or each.has_latency]
    charts.sort(key=lambda each: -max(each.counted, sum(bar.failures for bar in each.bars)))
    return charts[:MAX_PROBES], max(0, len(charts) - MAX_PROBES)


def _chart(name: str, hours: list[ProbeHour], changes: list[Change], axis: Axis) -> ProbeChart:
    """Changes date only some of the failures. Summaries count them all, but only by the hour."""
    fitting = (each for each in _BARS if axis.length / each <= MOST_BARS)
    width = next(fitting, math.ceil(axis.length / MOST_BARS / _BARS[-1]) * _BARS[-1])
    summed_up = {hour_of(each.hour) for each in hours} if width >= HOUR else set()
    failures: dict[float, float] = defaultdict(float)
    inexact = set()
    for hour in hours if summed_up else ():
        failures[hour.hour // width * width] += hour.failures
        if hour.is_inexact:
            inexact.add(hour.hour // width * width)
    runs = list(_runs(changes, axis.until))
    for since, until, count in runs:
        for at, part in _spread(since, until, count, width, axis):
            if width < HOUR or hour_of(until) not in summed_up:
                failures[at] += part
                inexact.add(at)
    bars = [Bar(at, count, at in inexact) for at, count in sorted(failures.items()) if count]
    failing = dict.fromkeys(filter(None, (axis.span(since, until, "bad") for since, until, _ in runs)))
    latencies = (value for each in hours for value in (each.mean_seconds, each.slowest_seconds, each.timeout_seconds))
    shares = [(each.time.timestamp(), each.throttled_share) for each in changes if each.throttled_share is not None]
    return ProbeChart(
        name=name,
        bar_seconds=width,
        bars=bars,
        most=max([1, *(math.ceil(each.failures) for each in bars)]),
        failing=list(failing),
        hours=hours,
        longest_seconds=max([0.001, *filter(None, latencies)]),
        throttling=[each for each in shares if axis.has(each[0])],
    )


def _runs(changes: list[Change], end: float) -> Iterator[tuple[float, float, int]]:
    """The failures between two changes of the same run. A run that goes on has no count yet."""
    going_on: dict[str | None, Change] = {}
    for change in changes:
        at = change.time.timestamp()
        before = going_on.pop(change.pod_uid, None)
        if change.kind not in _OF_A_RUN:
            if before and change.kind in POD_ENDS:
                yield before.time.timestamp(), at, 0
            elif before:
                going_on[change.pod_uid] = before
            continue
        if before and before.episode_id == change.episode_id:
            yield before.time.timestamp(), at, max(0, (change.failures or 0) - (before.failures or 0))
        elif change.failures and change.kind != "passed":
            settings = (change.probes or {}).get(change.probe or "")
            yield at - (change.failures - 1) * (settings.period_seconds if settings else 0), at, change.failures
        is_kill = change.kind == "failed" and change.probe != "readiness"
        if not (is_kill or change.kind in ("passed", "recovered") or change.evidence == ("Event",)):
            going_on[change.pod_uid] = change
    yield from ((each.time.timestamp(), max(end, each.time.timestamp()), 0) for each in going_on.values())


def _spread(since: float, until: float, count: int, width: int, axis: Axis) -> Iterator[tuple[float, float]]:
    """A probe is called at a steady pace."""
    if since >= until:
        if axis.has(since):
            yield since // width * width, count
        return
    first = max(since, axis.since)
    last = min(until, axis.until)
    for at in range(int(first // width * width), math.ceil(last), width) if first < last else ():
        yield at, count * (min(last, at + width) - max(first, at)) / (until - since)


def top(value: float, highest: float) -> float:
    """How far from the top of a plot a value is drawn. The highest leaves a margin."""
    return round(100 - 92 * min(max(0, value), highest) / highest, 1)
