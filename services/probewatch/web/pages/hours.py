"""Lays out each probe's failures and latency by the hour. Across is in percent, and down is in pixels."""

from collections import defaultdict
from typing import NamedTuple

from probewatch.contracts.times import HOUR, to_datetime
from probewatch.history.totals import ProbeHour

TOP = 16
BASE = 86
FEWEST_HOURS = 12
MAX_PROBES = 12


class Column(NamedTuple):
    hour: ProbeHour
    left: float
    failures_top: float
    mean_top: float | None
    slowest_top: float | None
    timeout_top: float | None


class HoursChart(NamedTuple):
    name: str
    width: float  # This is of one hour.
    columns: list[Column]
    most_failures: float
    longest_seconds: float
    first_label: str
    last_label: str

    @property
    def has_latency(self) -> bool:
        return any(each.mean_top is not None for each in self.columns)


def hours_charts(hours: list[ProbeHour]) -> list[HoursChart]:
    """All have the same axis. The probes that fail most come first."""
    by_probe: dict[str, list[ProbeHour]] = defaultdict(list)
    for each in hours:
        by_probe[f"{each.container} · {each.probe or 'mixed'}"].append(each)
    if not by_probe:
        return []
    end = hours[-1].hour + HOUR
    start = max(0, min(hours[0].hour, end - FEWEST_HOURS * HOUR))
    names = sorted(by_probe, key=lambda name: (-sum(each.failures for each in by_probe[name]), name))
    return [_chart(name, by_probe[name], start, end) for name in names[:MAX_PROBES]]


def _chart(name: str, hours: list[ProbeHour], start: float, end: float) -> HoursChart:
    most = max(each.failures for each in hours)
    longest = max(max(each.mean_seconds or 0, each.slowest_seconds or 0, each.timeout_seconds or 0) for each in hours)
    columns = [
        Column(
            hour=each,
            left=round(100 * (each.hour - start) / (end - start), 3),
            failures_top=min(_top(each.failures, most) or BASE, BASE - 2) if each.failures else BASE,
            mean_top=_top(each.mean_seconds, longest),
            slowest_top=_top(each.slowest_seconds, longest),
            timeout_top=_top(each.timeout_seconds, longest),
        )
        for each in hours
    ]
    labels = (f"{to_datetime(at):%d %b %H:%M} UTC" for at in (start, end))
    return HoursChart(name, round(100 * HOUR / (end - start), 3), columns, most, longest, *labels)


def _top(value: float | None, highest: float) -> float | None:
    if value is None:
        return None
    return round(BASE - (BASE - TOP) * max(0, value) / (highest or 1), 1)
