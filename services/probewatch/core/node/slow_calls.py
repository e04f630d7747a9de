"""Adds to the tallies what shows why a call is slow: the latency of passes, and the container's CPU throttling."""

from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.tallies import tally_at, urgent_tally_at
from probewatch.core.observations import CpuSample, Histogram, Latencies, Throttling
from probewatch.core.slowness import HEAVY_THROTTLING

READ_THROTTLING_FOR = 75.0  # A share needs two samples, and the later must have been taken after the failure.
OLDEST_SAMPLE = 300.0  # A share over a longer time says little about one call within it.
SAMPLE_LEAD = 15.0  # Throttling that follows a failed call this closely is taken to have lasted through it.
FEWEST_PERIODS = 20  # These are two seconds of work.


def add_latencies(node: Node, latencies: Latencies) -> None:
    for (pod_name, container_name, kind), histogram in latencies.histograms.items():
        pod = node.pod_named(pod_name)
        container = pod.containers.get(container_name) if pod else None
        if pod is None or container is None or kind not in container.probes:
            continue
        probe = container.probes[kind]
        before = probe.histogram
        probe.histogram = histogram
        if before is None and pod.covered_from:
            continue  # These calls may be from before watching began.
        if before and before.calls <= histogram.calls:  # Otherwise the series has begun anew.
            histogram = _combined(histogram, before, -1)
        if histogram.calls:
            tally = tally_at(ProbeRef(node, pod, container, probe), latencies.at)
            tally.latency = _combined(tally.latency, histogram, 1) if tally.latency else histogram


def _combined(first: Histogram, second: Histogram, sign: int) -> Histogram:
    at_most = tuple(max(0, one + sign * other) for one, other in zip(first.at_most, second.at_most, strict=True))
    return Histogram(first.calls + sign * second.calls, max(0, first.seconds + sign * second.seconds), at_most)


def needs_throttling(node: Node) -> bool:
    recently = node.state.now - READ_THROTTLING_FOR
    for _, pod, container, probe in node.all_probes():
        if probe.may_have_timed_out_at > recently and pod.view:
            reported = pod.view.container(container.name)
            if reported and reported.cpu_limit:
                return True
    return False


def add_throttling(node: Node, throttling: Throttling) -> None:
    for (pod_name, container_name), sample in throttling.samples.items():
        pod = node.pod_named(pod_name)
        container = pod.containers.get(container_name) if pod else None
        if pod is None or container is None:
            continue
        before = container.cpu_sample
        container.cpu_sample = sample
        if before is None or sample.at - before.at > OLDEST_SAMPLE or before.at < container.changed.earliest:
            continue
        if sample.periods > before.periods and sample.throttled >= before.throttled:
            for probe in container.probes.values():
                if probe.may_have_timed_out_at > before.at - SAMPLE_LEAD:
                    _add_periods(ProbeRef(node, pod, container, probe), before, sample, throttling.at)


def _add_periods(ref: ProbeRef, before: CpuSample, after: CpuSample, at: float) -> None:
    tally = urgent_tally_at(ref, at)
    periods = after.periods - before.periods
    tally.cpu_periods += periods
    tally.throttled_periods += min(periods, after.throttled - before.throttled)
    share = tally.throttled_periods / tally.cpu_periods
    if share >= HEAVY_THROTTLING and tally.cpu_periods >= FEWEST_PERIODS and not tally.throttling_is_announced:
        tally.throttling_is_announced = True
        ref.emit("throttled", at, throttled_share=round(share, 3))
