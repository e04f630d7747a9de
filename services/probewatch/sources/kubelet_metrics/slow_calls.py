"""Reads what shows why a call is slow: the histograms of `/metrics/probes`, and throttling from `/metrics/cadvisor`."""

import math
import re

from probewatch.contracts.vocabulary import ProbeKind
from probewatch.core.observations import LATENCY_BOUNDS, CpuSample, Histogram, Latencies, Throttling
from probewatch.sources.kubelet_metrics.counters import labels_of
from probewatch.sources.values import name, natural, probe_kind, unix_time

READ_EVERY = 30.0  # Both cost far more to read than the counters do, and only an hour's total is kept of either.
THROTTLING_PREFIXES = (b"container_cpu_cfs_periods_total{", b"container_cpu_cfs_throttled_periods_total{")
_HISTOGRAM = re.compile(r'^prober_probe_duration_seconds_(\w+)\{(.*?)(?:,le="([^"]*)")?\} (\S+)$', re.MULTILINE)
_PERIODS = re.compile(r"^container_cpu_cfs_(throttled_)?periods_total\{(.*)\} (\S+)(?: (\d+))?$", re.MULTILINE)


def parse_latencies(at: float, body: str) -> Latencies:
    by_labels: dict[str, dict[str, str]] = {}
    for part, labels, bound, value in _HISTOGRAM.findall(body):
        by_labels.setdefault(labels, {})[bound or part] = value
    histograms: dict[tuple[str, str, ProbeKind], Histogram] = {}
    for raw_labels, values in by_labels.items():
        labels = labels_of(raw_labels)
        probe = probe_kind(labels["probe_type"])
        seconds = float(values.get("sum", "nan"))
        # A kubelet with other buckets gives no latency, and its counters are still read.
        if probe and values.keys() >= {"count", *LATENCY_BOUNDS} and math.isfinite(seconds):
            at_most = tuple(natural(float(values[bound])) for bound in LATENCY_BOUNDS)
            histogram = Histogram(natural(float(values["count"])), min(max(0, seconds), 1e9), at_most)
            histograms[_pod(labels), name(labels["container"]), probe] = histogram
    return Latencies(at, histograms)


def parse_throttling(at: float, body: str) -> Throttling:
    """A container that has just restarted has two series for a while. The newer one has had fewer periods."""
    periods: dict[str, tuple[float, int]] = {}
    throttled: dict[str, int] = {}
    for is_throttled, labels, value, milliseconds in _PERIODS.findall(body):
        if is_throttled:
            throttled[labels] = natural(float(value))
        else:
            periods[labels] = (unix_time(int(milliseconds) / 1000) if milliseconds else at, natural(float(value)))
    samples: dict[tuple[str, str], CpuSample] = {}
    for raw_labels, (taken_at, count) in periods.items():
        labels = labels_of(raw_labels)
        if labels.get("container") and raw_labels in throttled:
            key = (_pod(labels), name(labels["container"]))
            if key not in samples or count < samples[key].periods:
                samples[key] = CpuSample(taken_at, count, throttled[raw_labels])
    return Throttling(at, samples)


def _pod(labels: dict[str, str]) -> str:
    return f"{name(labels['namespace'])}/{name(labels['pod'])}"


class Pace:
    """Says yes once in `READ_EVERY`."""

    def __init__(self) -> None:
        self._last_at = -math.inf

    def is_due(self, now: float) -> bool:
        if abs(now - self._last_at) < READ_EVERY:
            return False
        self._last_at = now
        return True
