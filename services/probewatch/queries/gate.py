"""Decides when `wait` is over, from one reply after another."""

from enum import IntEnum

from probewatch.contracts.answers import Rollout
from probewatch.contracts.api import Reply
from probewatch.core.selection import Scope
from probewatch.errors import ProbewatchError

# What was applied just before the command needs this long to come through the collector and Kafka. Until then a reply
# may be about the revision before.
ARRIVES_WITHIN = 5.0
APPEARS_WITHIN = 15.0


class Outcome(IntEnum):
    """Each is the command's exit code."""

    STABLE = 0
    BROKEN = 1
    TIMED_OUT = 3


class Gate:
    def __init__(self, scope: Scope, stable: float, asked_at: float) -> None:
        self._scope = scope
        self._stable = stable
        self._asked_at = asked_at
        self._has_replied = False
        self.rollout: Rollout | None = None  # This is the latest that shows the present.
        self.unsure = ["No answer has come."]

    def judge(self, reply: Reply[Rollout]) -> Outcome | None:
        basis = reply.basis
        if not self._has_replied:  # This machine's clock may be behind the source's.
            self._asked_at = max(self._asked_at, basis.time.timestamp())
            self._has_replied = True
        self.unsure = basis.unsure
        rollout = next(iter(reply.items), None)
        now = (rollout.seen_until if rollout else basis.time).timestamp()
        if basis.unsure or now < self._asked_at + ARRIVES_WITHIN:
            return None
        if rollout is None:
            if self.rollout or now >= self._asked_at + APPEARS_WITHIN:
                raise self.not_found(basis.limits)
            return None
        self.rollout = rollout
        if rollout.problems:
            return Outcome.BROKEN
        return Outcome.STABLE if rollout.ready_since and stable_for(rollout) >= self._stable else None

    def give_up(self) -> Outcome:
        if self.unsure:
            raise ProbewatchError(
                f"the time ran out, and the source does not show the present: {' '.join(self.unsure)}"
            )
        return Outcome.TIMED_OUT

    def not_found(self, limits: list[str]) -> ProbewatchError:
        what = f"{self._scope.workload} in namespace {self._scope.namespace}"
        if self.rollout:
            return ProbewatchError(f"{what} has been deleted")
        remedy = (
            " ".join(limits) or "Check the names and --cluster or --context, and with Kafka that the collector runs."
        )
        return ProbewatchError(f"{what} was not found. {remedy}")


def stable_for(rollout: Rollout) -> float:
    return max(0, (rollout.seen_until - rollout.ready_since).total_seconds()) if rollout.ready_since else 0
