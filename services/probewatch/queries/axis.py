"""A time axis. Places on it are thousandths of its width."""

from typing import NamedTuple

from probewatch.contracts.times import HOUR
from probewatch.queries.clock import Clock

WIDTH = 1000
MOST_TICKS = 8
DAY = 24 * HOUR
_STEPS = (1, 5, 10, 30, 60, 120, 300, 600, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY)


class Span(NamedTuple):
    left: int
    width: int
    tone: str


class Tick(NamedTuple):
    left: int
    label: str
    is_minor: bool = False  # A narrow chart leaves its label out.


class Axis(NamedTuple):
    since: float
    until: float
    clock: Clock = Clock()

    @property
    def length(self) -> float:
        return max(self.until - self.since, 0.001)

    def place(self, at: float) -> int:
        return round(WIDTH * min(max(0, at - self.since), self.length) / self.length)

    def has(self, at: float) -> bool:
        return self.since <= at <= self.until

    def span(self, since: float, until: float, tone: str) -> Span | None:
        """The part that is on the axis."""
        if min(until, self.until) <= max(since, self.since):
            return None
        return Span(self.place(since), self.place(until) - self.place(since), tone)

    def ticks(self) -> list[Tick]:
        fitting = (step for step in _STEPS if self.length / step <= MOST_TICKS)
        step = next(fitting, int(self.length / MOST_TICKS / DAY + 1) * DAY)
        pattern = "%H:%M:%S" if step < 60 else "%H:%M"
        if self.clock.local(self.since).utcoffset() != self.clock.local(self.until).utcoffset():
            pattern += " %Z"
        day = "%b %Y" if step > 60 * DAY else "%d %b"
        ticks: list[Tick] = []
        days = set()
        for at in self.clock.ticks(self.since, self.until, step):
            local = self.clock.local(at)
            is_midnight = not (local.hour or local.minute or local.second)
            if is_midnight:
                days.add(len(ticks))
            ticks.append(Tick(self.place(at), local.strftime(day if is_midnight or step >= DAY else pattern)))
        kept = min(days, default=1) % 2  # Every other label is kept, and a date says more than a time of day.
        return [each._replace(is_minor=len(ticks) > 4 and number % 2 != kept) for number, each in enumerate(ticks)]
