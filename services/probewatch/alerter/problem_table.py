"""Turns changes into the problems of each pod and node. It knows nothing of rules or alerts.

Changes can come late or twice, so one that is older than what is known changes nothing.
"""

from collections import OrderedDict
from typing import Any, NamedTuple

from probewatch.alerter.state import Problem
from probewatch.contracts.records import Change
from probewatch.contracts.times import HOUR
from probewatch.core.problems import conditions

# A change that reaches the alerter this much after its date is history. Any other may come from a slow clock.
OLDEST_NEWS = HOUR
CLOCK_STEP = 60.0  # A smaller difference between two leads is put down to the delay of a record.
MAX_RECENT_FAILURES = 10_000
FAILURE_LEAD = 60.0  # The failure that made a pod unready is dated at most this long before it.
_UNUSED_FIELDS = {"id", "probes", "workload_revision"}  # No alert shows them, and a storm would keep them for each pod.


class _Failure(NamedTuple):
    at: float
    details: dict[str, Any]


class ProblemTable:
    def __init__(self, by_owner: dict[str, list[Problem]]) -> None:
        self.by_owner = by_owner
        # A readiness probe's `failed` has the message, and comes just before the `pod_unready` that may lack it.
        self._recent_failures = OrderedDict[str, _Failure]()

    def apply(self, change: Change, now: float, stored_at: float) -> None:
        owner = conditions.owner(change)
        failure = _readiness_failure(change)
        if failure and change.kind == "failed":
            self._remember_failure(owner, failure)
        ended = conditions.ends(change)
        for problem in self.by_owner.get(owner, ()):
            if problem.condition in ended and conditions.is_within(problem.place, change):
                problem.pod_left |= change.kind in conditions.POD_ENDS
                at = _time_for(problem, change, stored_at)
                if problem.ended_at is None and (problem.pod_left or at >= problem.latest_at - 1):
                    problem.ended_at = at
            elif failure and problem.condition == "unready" and problem.ended_at is None:
                problem.encoded = problem.change.model_copy(update=failure.details).encode_briefly(_UNUSED_FIELDS)
        if condition := conditions.begins(change):
            self._begin(owner, condition, change, now, stored_at)

    def _remember_failure(self, owner: str, failure: _Failure) -> None:
        self._recent_failures[owner] = failure
        self._recent_failures.move_to_end(owner)
        if len(self._recent_failures) > MAX_RECENT_FAILURES:
            self._recent_failures.popitem(last=False)

    def _begin(
        self, owner: str, condition: conditions.ProblemKind, change: Change, now: float, stored_at: float
    ) -> None:
        known = self.by_owner.setdefault(owner, [])
        at = change.time.timestamp()
        same = (each for each in known if each.condition == condition and conditions.is_within(each.place, change))
        earlier = next(same, None)
        if earlier and _adds_nothing(change, stored_at, earlier):
            return
        if condition == "unready" and (failure := self._recent_failures.pop(owner, None)):
            if change.message is None and change.cause == "readiness_probe" and abs(at - failure.at) <= FAILURE_LEAD:
                change = change.model_copy(update=failure.details)
        problem = Problem(
            condition, change.encode_briefly(_UNUSED_FIELDS), at, at, now, clock_lead=max(0, at - stored_at)
        )
        problem.began_at = conditions.began_at(change)
        if now - at < OLDEST_NEWS and not change.replayed:
            problem.held_from = now + problem.clock_lead
        if earlier:
            known.remove(earlier)
            if earlier.ended_at is None:
                problem.began_at = earlier.began_at - earlier.clock_lead + problem.clock_lead
                problem.received_at = earlier.received_at
        if condition == "liveness_killed":
            problem.ended_at = at  # A kill is over at once. The rule's `hold` keeps its alert firing.
        known.append(problem)


def _readiness_failure(change: Change) -> _Failure | None:
    if change.probe != "readiness" or not change.message or change.kind not in ("failing", "failed", "cause_changed"):
        return None
    details = {"message": change.message, "failures": change.failures, "exact": change.exact}
    return _Failure(change.time.timestamp(), details)


def _time_for(problem: Problem, change: Change, stored_at: float) -> float:
    """The change's time by the clock that dated the problem. That clock may have been set since."""
    at = change.time.timestamp()
    lead = max(0, at - stored_at)
    if abs(lead - problem.clock_lead) > CLOCK_STEP:
        return at - lead + problem.clock_lead
    return at


def _adds_nothing(change: Change, stored_at: float, earlier: Problem) -> bool:
    is_old_news = _time_for(earlier, change, stored_at) <= (earlier.ended_at or earlier.latest_at)
    if is_old_news or earlier.pod_left:
        return True
    # A restart follows the `failed` of the same episode, and only that one has the probe's message.
    return change.kind == "restarted" and bool(change.episode_id) and change.episode_id == earlier.change.episode_id
