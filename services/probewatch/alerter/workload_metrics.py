"""Prometheus series about workloads. Their number is bounded, whatever the cluster does."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from probewatch.alerter.tracker import AlertTracker
from probewatch.alerter.wording import OVERFLOW
from probewatch.contracts.records import KINDS, Change
from probewatch.contracts.times import HOUR
from probewatch.contracts.wording import RESTART_CAUSES
from probewatch.core.availability.phases import is_job
from probewatch.core.problems.freshness import STALE_AFTER
from probewatch.core.problems.report import members_by_reason
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.problems.workloads import wanted_of

IDLE_LIFE = 6 * HOUR
MEASURE_EVERY = 1.0
LabelValues = tuple[str, ...]


class _Series(NamedTuple):
    changes: int
    changed_at: float


class _Replicas(NamedTuple):
    is_whole: bool
    namespace: str
    workload: str
    wanted: int
    ready: int


class WorkloadMetrics(Collector):
    def __init__(self, tracker: AlertTracker, max_series: int, *, per_pod: bool) -> None:
        self._tracker = tracker
        self._max_series = max_series
        self._per_pod = per_pod
        self._subject_labels = ["namespace", "workload"]
        if per_pod:
            self._subject_labels.append("pod")
        self._counts = OrderedDict[LabelValues, _Series]()  # The one that changed longest ago comes first.
        self._seconds_down: dict[str, float] = {}  # The key is that of a workload, or `OVERFLOW`.
        self._measured_at = 0.0

    def measure(self, now: float, *, is_sure: bool) -> None:
        """Adds the time since the last call to each workload that is down. Time that was not seen is not counted."""
        passed = now - self._measured_at
        if 0 <= passed < MEASURE_EVERY:
            return
        self._measured_at = now
        if not (is_sure and 0 < passed < STALE_AFTER):
            return
        workloads = self._tracker.health.workloads
        seconds = self._seconds_down
        for key in seconds.keys() - workloads.keys() - {OVERFLOW}:
            del seconds[key]
        for key, workload in workloads.items():
            if self._is_down(workload, now):
                series = key if key in seconds or len(seconds) < self._max_series else OVERFLOW
                seconds[series] = seconds.get(series, 0) + passed

    def _is_down(self, workload: WorkloadHealth, now: float) -> bool:
        health = self._tracker.health
        if health.serving(workload) or not wanted_of(workload) or is_job(workload.name):
            return False
        has_served = workload.lost_pod_at or any(pod.has_been_ready for pod in workload.pods.values())
        return bool(has_served or members_by_reason(health, workload, now))

    def count(self, change: Change, now: float) -> None:
        if change.kind == "found_ready":  # Every workload has these, so they would take the series of those in trouble.
            return
        while self._counts and now - next(iter(self._counts.values())).changed_at > IDLE_LIFE:
            self._counts.popitem(last=False)
        kind = change.kind if change.kind in KINDS else OVERFLOW
        cause = change.cause if change.kind == "restarted" and change.cause in RESTART_CAUSES else ""
        key = (*self._subject(change.namespace, change.workload, change.pod), kind, cause or "")
        if key not in self._counts and len(self._counts) >= self._max_series:
            key = (*self._overflow(), kind, cause or "")
        before = self._counts.pop(key, _Series(0, now))
        self._counts[key] = _Series(before.changes + 1, now)

    def collect(self) -> Iterator[Metric]:
        labels = [*self._subject_labels, "kind", "cause"]
        changes = CounterMetricFamily(
            "probewatch_changes", "Changes by workload, and restarts by cause.", labels=labels
        )
        for key, series in self._counts.items():
            changes.add_metric(key, series.changes)
        yield changes
        opened: Counter[LabelValues] = Counter()
        for problem in self._tracker.open_problems():
            subject = problem.subject
            key = (*self._subject(subject.namespace, subject.workload, problem.pod), problem.condition)
            if key not in opened and len(opened) >= self._max_series:
                key = (*self._overflow(), problem.condition)
            opened[key] += 1
        labels = [*self._subject_labels, "condition"]
        problems = GaugeMetricFamily("probewatch_open_problems", "Problems that have not ended.", labels=labels)
        for key, count in opened.items():
            problems.add_metric(key, count)
        yield problems
        yield from self._replicas()
        yield self._time_down()

    def _time_down(self) -> Metric:
        """Where there is room a workload's series begins at 0, so that `increase` sees its first outage whole."""
        family = CounterMetricFamily(
            "probewatch_down_seconds",
            "The time for which no pod was ready.",
            labels=["namespace", "workload"],
        )
        seconds = self._seconds_down
        never_down = (key for key in self._tracker.health.workloads if key not in seconds)
        room = max(0, self._max_series - len(seconds)) if self._measured_at else 0
        for key in (*seconds, *islice(never_down, room)):
            family.add_metric((OVERFLOW, OVERFLOW) if key == OVERFLOW else key.split("/", 1), seconds.get(key, 0))
        return family

    def _replicas(self) -> Iterator[Metric]:
        """Workloads that are short of pods get their series first."""
        counts = [
            _Replicas(each.ready >= each.record.wanted, each.namespace, each.name, each.record.wanted, each.ready)
            for each in self._tracker.health.workloads.values()
            if each.record and each.record.wanted is not None
        ]
        counts.sort()
        if rest := counts[self._max_series :]:
            total = _Replicas(True, OVERFLOW, OVERFLOW, sum(e.wanted for e in rest), sum(e.ready for e in rest))
            counts[self._max_series :] = [total]
        labels = ["namespace", "workload"]
        wanted = GaugeMetricFamily("probewatch_replicas_wanted", "The pods that its controller wants.", labels=labels)
        ready = GaugeMetricFamily("probewatch_replicas_ready", "Its pods that are ready.", labels=labels)
        for each in counts:
            wanted.add_metric((each.namespace, each.workload), each.wanted)
            ready.add_metric((each.namespace, each.workload), each.ready)
        yield wanted
        yield ready

    def _subject(self, namespace: str | None, workload: str | None, pod: str | None) -> LabelValues:
        names = (namespace or "", workload or "")
        return (*names, pod or "") if self._per_pod else names

    def _overflow(self) -> LabelValues:
        return (OVERFLOW,) * len(self._subject_labels)
