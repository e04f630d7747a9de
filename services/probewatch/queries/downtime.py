"""Availability in plain words, for the terminal and the page alike."""

import math

from probewatch.contracts.availability import Downtime, RevisionDowntime
from probewatch.contracts.times import spoken_duration

NOTICEABLE = 0.001  # Shares of time that differ by less are called the same.
SHORTEST_TO_COMPARE = 60.0
_HARMLESS = {"down": 0.0, "degraded": 60.0}  # A rollout is itself short of ready pods for some seconds.


def percent(share: float | None) -> str:
    """It rounds down, so that only a workload that was never down has 100%."""
    if share is None:
        return "unknown"
    if share in (0, 1):
        return f"{share:.0%}"
    digits = 3 if share > 0.999 else 2
    return f"{math.floor(share * 100 * 10**digits) / 10**digits:.{digits}f}%"


def lasted(seconds: float) -> str:
    return "<1s" if 0 < seconds < 1 else spoken_duration(seconds)


def comparison(before: RevisionDowntime, after: RevisionDowntime) -> str:
    """Did this deploy make it worse? Time down decides, and then time degraded."""
    if min(_seen(before), _seen(after)) < SHORTEST_TO_COMPARE:
        return "too short to compare"
    for word in ("down", "degraded"):
        old, new = (getattr(each, f"seconds_{word}") / _seen(each) for each in (before, after))
        longest = max(getattr(each, f"seconds_{word}") for each in (before, after))
        if abs(new - old) > NOTICEABLE and longest > _HARMLESS[word]:
            return f"{'worse' if new > old else 'better'}: {word} {new:.1%} of the time, against {old:.1%}"
    return "much the same"


def _seen(part: Downtime) -> float:
    return (part.until - part.since).total_seconds() - part.seconds_unknown - part.seconds_absent
