"""Says what is surely old, whatever the clock says.

A clock that has jumped a year ahead looks just like a year of downtime. Only the time for which `serve` has run is
certain, as the monotonic clock measures it. So it is added up over all runs, and the wall clock is noted as an offset
from it. "What did the clock say 14 days of running ago?" then has an answer that no later jump can change.
"""

import time
from typing import Protocol

from msgspec import Struct

from probewatch.contracts.times import HOUR

SMALLEST_JUMP = 60.0
SHORTEST_STRETCH = HOUR  # This bounds their number. To note a jump ahead late only keeps records for longer.


class Clock(Protocol):
    def time(self) -> float: ...
    def monotonic(self) -> float: ...


class Stretch(Struct, array_like=True):
    """From `began` seconds of running on, the wall clock was at least `offset` ahead of the running time."""

    began: float
    offset: float


class Runs(Struct):
    """It is saved, so a new field needs a default."""

    stretches: list[Stretch]  # Both of their fields rise. The first also stands for all time before it.
    seconds: float = 0.0
    clock_said: float = 0.0


class RunningTime:
    def __init__(self, runs: Runs, clock: Clock = time) -> None:
        self.runs = runs
        self._clock = clock
        self._looked_at = clock.monotonic()

    @classmethod
    def beginning(cls, last_record_at: float) -> Runs:
        """For a file that has not counted its runs. It is taken to have run without a break until its last record."""
        return Runs([Stretch(-SHORTEST_STRETCH, last_record_at)], clock_said=last_record_at)

    def look_at_the_clock(self) -> float:
        """Returns by how many seconds it has gone back since the last look."""
        runs = self.runs
        looked_at = self._clock.monotonic()
        runs.seconds += looked_at - self._looked_at
        self._looked_at = looked_at
        said_before = runs.clock_said
        runs.clock_said = self._clock.time()
        self._note_offset(runs.clock_said - runs.seconds)
        return max(0, said_before - runs.clock_said)

    def _note_offset(self, offset: float) -> None:
        stretches = self.runs.stretches
        last = stretches[-1]
        if offset < last.offset:
            # The clock was ahead then, or it is behind now. The lower offset deletes less.
            while len(stretches) > 1 and stretches[-2].offset >= offset:
                stretches.pop()
            stretches[-1].offset = offset
        elif offset > last.offset + SMALLEST_JUMP and self.runs.seconds >= last.began + SHORTEST_STRETCH:
            stretches.append(Stretch(self.runs.seconds, offset))

    def time_before(self, seconds: float) -> float:
        """What the clock said when `serve` had run this much less. It forgets what came before that."""
        then = self.runs.seconds - seconds
        stretches = self.runs.stretches
        while len(stretches) > 1 and stretches[1].began <= then:
            del stretches[0]
        return then + stretches[0].offset
