"""Recognises that the kubelet evicts or rejects a workload's pods, and then their replacements too.

One eviction is routine, and so are several at once, as when a node runs short of memory.
"""

from typing import NamedTuple

from probewatch.contracts.times import HOUR
from probewatch.core.problems.blockage import FIRST_MINUTE, LIVES_TO_RECOVER

REMEMBERED = 8
LONGEST_LIFE = HOUR  # A pod that has lived for longer was no victim of a loop.
CLOCK_SLACK = 5.0
# A ReplicaSet replaces a pod at once. A DaemonSet backs off for up to 15 minutes from a node that rejects its pods.
REPLACED_WITHIN = {"evicted": 60.0, "rejected": 960.0}


class EndedPod(NamedTuple):
    ended_at: float
    created_at: float
    uid: str
    reason: str  # evicted or rejected
    message: str | None


class Loop(NamedTuple):
    since: float
    ends_at: float
    last: EndedPod


def remember(known: list[EndedPod], pod: EndedPod) -> list[EndedPod]:
    """The latest come last. A pod keeps the time at which it was first seen to have ended."""
    earlier = next((each for each in known if each.uid == pod.uid), None)
    if earlier:
        pod = pod._replace(ended_at=earlier.ended_at, message=pod.message or earlier.message)
    return sorted([*(each for each in known if each is not earlier), pod])[-REMEMBERED:]


def loop_in(ended: list[EndedPod]) -> Loop | None:
    """The latest loop, which may be over. It is, once a replacement has lasted twice as long as the last did."""
    for last in reversed(ended):
        if replaced := _replaced_by(last, ended):
            first = replaced
            while earlier := _replaced_by(first, ended):
                first = earlier
            lasts = min(max(FIRST_MINUTE, LIVES_TO_RECOVER * (last.ended_at - replaced.ended_at)), LONGEST_LIFE)
            return Loop(first.ended_at, last.ended_at + lasts, last)
    return None


def _replaced_by(pod: EndedPod, ended: list[EndedPod]) -> EndedPod | None:
    if pod.ended_at - pod.created_at > LONGEST_LIFE:
        return None
    earlier = (each for each in reversed(ended) if each < pod)
    return next((each for each in earlier if _is_replacement(pod, each)), None)


def _is_replacement(pod: EndedPod, of: EndedPod) -> bool:
    is_younger = pod.created_at > of.created_at
    return is_younger and -CLOCK_SLACK <= pod.created_at - of.ended_at <= REPLACED_WITHIN[pod.reason]
