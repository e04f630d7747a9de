"""Says whether a probe has ever passed, and how long one that has not has been tried."""

from enum import IntEnum
from typing import NamedTuple

from probewatch.contracts.times import spoken_duration
from probewatch.core.advice.history import (
    FAILURES,
    SAID,
    ContainerHistory,
    Instance,
    earliest_kill_by,
    running,
    was_killed_before_passing,
)
from probewatch.core.problems.blockage import FIRST_MINUTE

# Some servers refuse, or answer 404, on one port for minutes of their start while another port already answers.
NEVER_PASSED_FOR = 300.0
FEWEST_KILLS = 3  # A slow start that was killed twice may still succeed.
USUAL_GRACE = 30.0  # A container that has been condemned can run on for this long.


class Patience(IntEnum):
    """How long a probe must have failed before the evidence is more than a start would give."""

    NONE = 0
    SHORT = 1
    LONG = 2


_SECONDS = {Patience.SHORT: FIRST_MINUTE, Patience.LONG: NEVER_PASSED_FOR}
_KILLS = {Patience.SHORT: FEWEST_KILLS - 1, Patience.LONG: FEWEST_KILLS}


class Passes(NamedTuple):
    history: ContainerHistory
    instances: list[Instance]
    now: float
    was_ready: bool  # A pod of this revision has been.

    def has_passed(self, kind: str) -> bool:
        history = self.history
        if history.select("passed", "recovered", probe=kind) or any(hour.successes for hour in history.hours_of(kind)):
            return True
        if kind == "liveness":
            kills = (each for each in self.instances if each.kill and each.started_at)
            was_killed_late = any(not was_killed_before_passing(history, each) for each in kills)
            return was_killed_late or any(map(self._has_outlived_liveness, running(self.instances)))
        return self.was_ready or (kind == "readiness" and bool(history.select("failed", probe=kind)))

    def _has_outlived_liveness(self, instance: Instance) -> bool:
        """No change tells of a liveness probe's passes. But had it not passed, its container would be dead."""
        probe = self.history.probe("liveness")
        if probe is None or self._waits_for_startup or self.history.select("errored", probe="liveness"):
            return False
        has_failed = any(fact.probe == "liveness" for fact in instance.facts)
        margin = USUAL_GRACE if has_failed or self.history.select("failed", probe="liveness") else 0
        started = instance.first_pass("startup")
        probed_for = self.now - started.at if started else instance.age(self.now)
        return probed_for > earliest_kill_by(probe) + margin

    @property
    def _waits_for_startup(self) -> bool:
        history = self.history
        has_other_results = any(fact.probe == "readiness" for fact in history.facts)
        return history.probe("startup") is not None and not (has_other_results or self.has_passed("startup"))

    def has_never_failed(self, kind: str) -> bool:
        """It has been called, and nothing says that it failed. So it is likely to pass, though that was not seen."""
        history = self.history
        has_failed = history.select(*FAILURES, "errored", SAID, probe=kind)
        return not (has_failed or self._waits_for_startup or any(hour.failures for hour in history.hours_of(kind)))

    def tried(self, kind: str, patience: Patience) -> str | None:
        """The evidence that it has failed for long enough, if it has."""
        # One Event stands for many kills, and only the hour's summary has their number.
        kills = max(
            len(self.history.select("failed", probe=kind)), sum(each.changes for each in self.history.hours_of(kind))
        )
        if kind != "readiness" and kills >= _KILLS.get(patience, _KILLS[Patience.SHORT]):
            return f"No replica is known to have passed it, and it has had its container killed {kills} times."
        failing = (each for each in running(self.instances) if any(fact.probe == kind for fact in each.facts))
        longest = max((each.age(self.now) for each in failing), default=0)
        if kind == "readiness" and longest >= _SECONDS.get(patience, FIRST_MINUTE):
            return f"No replica has ever passed it, and one has been running for {spoken_duration(longest)}."
        return "No replica is known to have passed it." if patience is Patience.NONE else None
