"""Times are Unix seconds inside probewatch and RFC 3339 in public records."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, Field, PlainSerializer

HOUR = 3600
DEFAULT_SPAN = 24 * HOUR  # A question that names no span of time is about this much of the past.
LATEST_TIME = 253_402_214_400.0  # This is the last day that a datetime can hold.


def hour_of(seconds: float) -> int:
    return int(seconds // HOUR) * HOUR


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


@lru_cache(maxsize=256)
def rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def _within_range(moment: datetime) -> datetime:
    """Python cannot convert a time near the ends of its calendar to another zone, or add to it."""
    if not 0 <= moment.timestamp() <= LATEST_TIME + HOUR:
        raise ValueError("a time must be between the years 1970 and 9999")
    return moment


Seconds = Annotated[float, Field(ge=0, le=LATEST_TIME)]
Timestamp = Annotated[
    AwareDatetime, AfterValidator(_within_range), PlainSerializer(rfc3339, return_type=str, when_used="json")
]


_UNITS = {"d": 24 * HOUR, "h": HOUR, "m": 60, "s": 1}


def parse_duration(text: str) -> float:
    if not re.fullmatch(r"(?:\d{1,9}(?:\.\d+)?[dhms])+", text):
        raise ValueError(f"{text!r} is not a duration such as 90s, 5m or 1h30m")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(r"([\d.]+)(\w)", text))


def parse_time(text: str) -> float:
    """A time with no zone is in UTC."""
    moment = datetime.fromisoformat(text)
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return min(max(0, seconds), LATEST_TIME)


def parse_moment(text: str, now: float) -> float:
    """Reads a duration before now, or a time."""
    try:
        if re.fullmatch(r"[\d.smhd]*[smhd]", text):
            return max(0, now - parse_duration(text))
        return parse_time(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is neither a duration such as 90m nor a time such as 2026-03-04T10:05:00Z"
        ) from None


def spoken_duration(seconds: float) -> str:
    whole = round(seconds)
    if whole < 120:
        return f"{whole}s"
    for large, small in ("dh", "hm", "ms"):
        if whole >= _UNITS[large]:
            amount, rest = divmod(whole, _UNITS[large])
            return f"{amount}{large}" + (f"{rest // _UNITS[small]}{small}" if rest >= _UNITS[small] else "")
    raise AssertionError
