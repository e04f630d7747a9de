"""The history's unit of time."""

from probewatch.contracts.times import HOUR

HOUR_MS = HOUR * 1000
DAY_MS = 24 * HOUR_MS


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
