"""What a scrape of `/metrics/probes` proves about each probe.

A scrape gives the new results but not their order. So the length of a streak is known only within bounds, and a fact
says separately whether a threshold was surely reached, and whether it may have been.
"""

from typing import NamedTuple

from probewatch.core.node.context import ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Streak
from probewatch.core.observations import Series


class Threshold(NamedTuple):
    """Whether a streak of one kind was long enough for a verdict, at some time between two scrapes."""

    may_be_reached: bool = False
    reached: Moment | None = None  # It surely was.


class NewResults(NamedTuple):
    ref: ProbeRef
    since: float
    until: float
    successes: int
    failures: int
    passing: Threshold = Threshold()
    failing: Threshold = Threshold()

    def moment_of(self, results_ago: int) -> Moment:
        """When the result came that this many others followed."""
        spec = self.ref.probe.spec
        span = self.until - self.since
        step = min(spec.period, span) if spec else span
        return Moment.between(self.since, self.until, self.until - (results_ago + 0.5) * step)


def take_baseline(ref: ProbeRef, series: Series) -> None:
    """These results are from before watching began, and any of them may be part of the present streak."""
    counted = ref.probe.counted
    counted.successes = series.successes
    counted.failures = series.failures
    counted.success_streak = Streak(0, series.successes)
    counted.failure_streak = Streak(0, series.failures)


def begin_anew(ref: ProbeRef) -> None:
    """A series ends with its probe's worker or with the kubelet, and so does the streak."""
    counted = ref.probe.counted
    counted.successes = counted.failures = 0
    counted.success_streak = Streak()
    counted.failure_streak = Streak()


def has_begun_anew(ref: ProbeRef, series: Series) -> bool:
    counted = ref.probe.counted
    return series.successes < counted.successes or series.failures < counted.failures


def add_successes(ref: ProbeRef, series: Series, until: float) -> None:
    """They only lengthen a streak of successes."""
    counted = ref.probe.counted
    counted.success_streak.at_least += series.successes - counted.successes
    counted.success_streak.at_most += series.successes - counted.successes
    counted.successes = series.successes
    counted.success_at = until


def new_results(ref: ProbeRef, series: Series, since: float, until: float) -> NewResults:
    probe = ref.probe
    counted = probe.counted
    successes = series.successes - counted.successes
    failures = series.failures - counted.failures
    results = NewResults(ref, since, until, successes, failures)
    if not (successes or failures):
        return results
    counted.successes = series.successes
    counted.failures = series.failures
    spec = probe.spec
    if probe.kind != "readiness" and spec:
        _cut_streak_at_kill(ref, spec.threshold)
    if failures:
        counted.failure_at = until
    if successes:
        counted.success_at = until
    passing = _extend(counted.success_streak, results, successes, failures, spec.success_threshold if spec else None)
    failing = _extend(counted.failure_streak, results, failures, successes, spec.threshold if spec else None)
    if since < probe.verdict.condemned_at:  # These failures may belong to either count.
        counted.failure_streak = Streak(0, max(0, failures - 1))
        failing = Threshold()
    return results._replace(passing=passing, failing=failing)


def _cut_streak_at_kill(ref: ProbeRef, threshold: int) -> None:
    """After a kill the kubelet counts anew, but after a crash it counts on."""
    counted = ref.probe.counted
    streak = ref.probe.counted.failure_streak
    if counted.streak_cut_at < ref.probe.verdict.condemned_at:
        streak.at_least = 0
        if streak.at_most >= threshold:  # A shorter one began after the kill, or that was wrongly presumed.
            streak.at_most -= threshold
    elif counted.streak_cut_at < ref.container.stopped_at and streak.at_most >= threshold:
        streak.at_least = 0
        streak.at_most = threshold - 1
    counted.streak_cut_at = max(ref.probe.verdict.condemned_at, ref.container.stopped_at)


def _extend(streak: Streak, results: NewResults, own: int, others: int, threshold: int | None) -> Threshold:
    before = Streak(streak.at_least, streak.at_most)
    if others:
        streak.at_least = 0
        streak.at_most = own
    else:
        streak.at_least += own
        streak.at_most += own
    if threshold is None or own == 0 or before.at_most + own < threshold:
        return Threshold()
    # This many could be placed before, between and after the other results with no streak reaching the threshold.
    room = max(0, threshold - 1 - before.at_least) + others * (threshold - 1)
    if own <= room:
        return Threshold(may_be_reached=True)
    results_after_it = min(own - 1, before.at_most + own - threshold)
    return Threshold(may_be_reached=True, reached=results.moment_of(results_after_it))
