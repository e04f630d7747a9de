"""Says how likely it is that workloads failed together by chance.

In a large cluster something is always failing, so two failures in one minute mean nothing there, while in a small one
they mean much. Unrelated failures are taken to come at random, as often as they have in this cluster's last hour. Until
that is known, each workload is taken to fail once a day.
"""

import math
from bisect import bisect_right
from typing import NamedTuple

from probewatch.contracts.times import HOUR
from probewatch.core.incidents.state import CorrelationState, LoneFailure

MAX_LONE_FAILURES = 5000
GUESS_COUNTS_FOR = 120.0  # The guess weighs as much as this many seconds of watching.
COUNTED_AFTER = 70.0  # Only then is it known that a failure stands alone.
COMMON_WAYS = 3  # Most failures are a timeout, a refusal or a 5xx, so failures of one way say something of the others.
SHORTEST_SPAN = 2.0  # Pod status has whole seconds, so no failures are known to be closer than this.
SPANS = (2.0, 5.0, 10.0, 20.0, 40.0, 60.0)
# These are how many such groups chance may form in an hour.
UNLIKELY = 0.02
VERY_UNLIKELY = 0.002
STRAY_ODDS = 0.1  # A latecomer joins a group if chance would put one that near at most this often.


class Rate(NamedTuple):
    """So many whole workloads have failed in so many seconds, for causes of their own."""

    failures: float
    seconds: float

    @property
    def per_second(self) -> float:
        return self.failures / self.seconds


class Group(NamedTuple):
    log_odds: float  # It is the logarithm of how many such groups chance forms in an hour.
    members: slice

    @property
    def is_presumed(self) -> bool:
        return self.log_odds > math.log(VERY_UNLIKELY)


def note_lone_failure(state: CorrelationState, failure: LoneFailure, now: float) -> None:
    failures = state.lone_failures
    failures.append(failure)
    while failures and (len(failures) > MAX_LONE_FAILURES or failures[0].began_at < now - HOUR):
        del failures[0]


def failure_rate(state: CorrelationState, workloads: int, way: str | None, now: float) -> Rate:
    """Of failures in this way. No way means any. Those of other ways count before they are known to stand alone."""
    since = max(state.watched_since or now, now - HOUR)
    recent = [each for each in state.lone_failures if each.began_at >= since]
    alike = sum(1 for each in recent if way is None or each.way in (None, way))
    undecided = (each for each in state.workloads.values() if each.was_whole and each.incident_id is None)
    in_all = len(recent) + sum(1 for each in undecided if way and each.way not in (None, way))
    guessed = GUESS_COUNTS_FOR * max(1, workloads) / (24 * HOUR)
    watched_for = max(0, now - COUNTED_AFTER - since)
    return Rate(max(alike, in_all / COMMON_WAYS) + guessed, watched_for + GUESS_COUNTS_FOR)


def least_likely_group(times: list[float], rate: Rate) -> Group | None:
    """Among these sorted times of failures. It is None if chance could well explain each."""
    groups = []
    for span in SPANS:
        ends = (bisect_right(times, began_at + span) for began_at in times)
        count, minus_first = max(((end - first, -first) for first, end in enumerate(ends)), default=(0, 0))
        members = slice(-minus_first, count - minus_first)
        if count > 1:
            groups.append(Group(_log_odds(count, times[members.stop - 1] - times[members.start], rate), members))
    best = min(groups, key=lambda each: each.log_odds, default=None)
    return best if best and best.log_odds <= math.log(UNLIKELY) else None


def _log_odds(count: int, span: float, rate: Rate) -> float:
    """By the negative binomial distribution, which is Poisson's with a rate that few failures leave uncertain."""
    more = count - 1
    ways_to_choose = math.lgamma(rate.failures + more) - math.lgamma(rate.failures) - math.lgamma(more + 1)
    span = max(span, SHORTEST_SPAN)
    that_they_follow = ways_to_choose + more * math.log(span / (span + rate.seconds))
    return that_they_follow + math.log(max(1, rate.per_second * HOUR))
