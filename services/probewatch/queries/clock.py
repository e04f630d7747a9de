"""Writes and reads times in a reader's zone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from probewatch.contracts.times import HOUR, LATEST_TIME, to_datetime

Moment = datetime | float
_DATES = ("%Y-%m-%d", "%d %b %Y")
_TIME_AND_ZONE = r"(?P<time>\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<zone>[A-Za-z]{1,5}|[+-][\d:]+)?"
_TYPED = re.compile(rf"(?P<date>.*?)(?:(?:^|[ ,T]+){_TIME_AND_ZONE})?", re.ASCII)
_HELP = "Write it like 18:55, 25 Dec 18:55, 2026-12-25 18:55, or as a duration such as 90m"


def zone_named(name: str | None) -> tzinfo | None:
    if name == "UTC":
        return UTC
    if name and re.fullmatch(r"[\w+-]{1,30}(/[\w+-]{1,30}){0,2}", name, re.ASCII):
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    return None


class Clock(NamedTuple):
    zone: tzinfo = UTC

    @property
    def name(self) -> str:
        return str(self.zone)

    def local(self, moment: Moment) -> datetime:
        seconds = moment.timestamp() if isinstance(moment, datetime) else moment
        return to_datetime(min(max(0, seconds), LATEST_TIME)).astimezone(self.zone)

    def short(self, moment: Moment) -> str:
        return f"{self.local(moment):%d %b %H:%M:%S %Z}"

    def brief(self, moment: Moment, now: Moment) -> str:
        """A time of the same day needs no date."""
        return f"{self.local(moment):%H:%M:%S %Z}" if self.is_one_day(moment, now) else self.short(moment)

    def full(self, moment: Moment) -> str:
        return f"{self.local(moment):%d %b %Y %H:%M:%S %Z}"

    def is_one_day(self, since: Moment, until: Moment) -> bool:
        """Whether the time of day is enough to tell the moments of the span apart."""
        first = self.local(since)
        last = self.local(until)
        return first.date() == last.date() and first.utcoffset() == last.utcoffset()

    def span(self, since: Moment, until: Moment) -> str:
        if self.is_one_day(since, until):
            return f"{self.local(since):%d %b %Y %H:%M:%S} to {self.local(until):%H:%M:%S %Z}"
        return f"{self.full(since)} to {self.full(until)}"

    def read(self, text: str, latest: float) -> float:
        """What leaves the day or the year out is the last such time up to `latest`. Raises ValueError."""
        typed = _TYPED.fullmatch(text.strip())
        if typed is None or not (typed["date"] or typed["time"]):
            raise ValueError(_HELP)
        time = (typed["time"] or "00:00").partition(":")
        try:
            days = _days(typed["date"], self.local(latest).date())
            meant = [datetime.fromisoformat(f"{day}T{time[0]:0>2}:{time[2]}") for day in days]
        except ValueError:
            raise ValueError(_HELP) from None
        if meant[0].year not in range(1970, 9999):
            raise ValueError("A time must be between the years 1970 and 9998")
        first = self._place(meant[0], typed["zone"])
        return first if first <= latest or len(meant) == 1 else self._place(meant[1], typed["zone"])

    def _place(self, wall: datetime, zone: str | None) -> float:
        """An hour comes twice when summer time ends. Then the zone's abbreviation says which, or it is the first."""
        if zone in ("Z", "UTC"):
            return wall.replace(tzinfo=UTC).timestamp()
        for fold in (0, 1):
            moment = wall.replace(tzinfo=self.zone, fold=fold)
            exists = moment.astimezone(UTC).astimezone(self.zone).replace(tzinfo=None) == wall
            if exists and zone in (None, moment.tzname()):
                return moment.timestamp()
        if zone and zone[0] in "+-":
            with suppress(ValueError):
                return datetime.fromisoformat(f"{wall.isoformat()}{zone}").timestamp()
        raise ValueError(f"There is no {wall:%d %b %Y %H:%M} {zone or ''}".strip() + f" in {self.name}")

    def ticks(self, since: float, until: float, step: int) -> list[float]:
        """The round times of the reader's own clock."""
        first = self.local(since)
        if step <= HOUR:
            offset = (first.utcoffset() or timedelta()).total_seconds()
            return [at - offset for at in range(int((since + offset) // step + 1) * step, int(until + offset), step)]
        wall_since, wall_until = (self.local(each).replace(tzinfo=UTC).timestamp() for each in (since, until))
        walls = range(int(wall_since // step + 1) * step, int(wall_until), step)
        return [to_datetime(wall).replace(tzinfo=self.zone).timestamp() for wall in walls]


def _days(text: str, today: date) -> list[date]:
    """The days that the text can mean, with the latest first."""
    if not text:
        return [today, today - timedelta(days=1)]
    for pattern in _DATES:
        with suppress(ValueError):
            return [_day(text, pattern)]
    days = []
    for year in (today.year, today.year - 1):
        with suppress(ValueError):
            days.append(_day(f"{text} {year}", "%d %b %Y"))
    if not days:
        raise ValueError(text)
    return days


def _day(text: str, pattern: str) -> date:
    return datetime.strptime(text, pattern).replace(tzinfo=UTC).date()
