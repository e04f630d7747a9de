"""Reads single values out of JSON that may have any shape."""

import json
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

from probewatch.contracts.times import LATEST_TIME
from probewatch.contracts.vocabulary import PROBE_KINDS, ProbeKind

Json = dict[str, Any]
OnBad = Callable[[str], None]
T = TypeVar("T")
NAME_LIMIT = 320
MASKED = "***HIDDEN***"  # A support bundle has this in the place of each address and password.
# What reading a value of the wrong type or range can raise.
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, RecursionError)


def parse_time(value: object) -> float | None:
    if not value:
        return None
    moment = value if isinstance(value, datetime) else datetime.fromisoformat(text(value))
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return unix_time(seconds) if seconds > 0 else None  # Go writes a missing time as year 1 or 1970.


def unix_time(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= LATEST_TIME:
        raise ValueError("a time is not a Unix time")
    return float(value)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, not {type(value).__name__}")
    return value


def name(value: object) -> str:
    """Kubernetes names are short. Cutting a longer one keeps tables and keys bounded."""
    if type(value) is str and value.isascii():  # Nearly all are, and a list of a cluster has millions.
        return value[:NAME_LIMIT]
    return text(value)[:NAME_LIMIT].encode(errors="replace").decode()


def probe_kind(value: object) -> ProbeKind | None:
    """None for a kind that a later kubelet may add."""
    given = text(value).lower()
    return next((kind for kind in PROBE_KINDS if kind == given), None)


def natural(value: object) -> int:
    try:
        number = int(value) if isinstance(value, int | float | str) else -1
    except ValueError:
        number = -1
    if not 0 <= number < 2**31:  # Kubernetes' own counts have 32 bits.
        raise ValueError("a count is not a number from 0 to 2^31")
    return number


def describe(error: Exception) -> str:
    """It never quotes the input, which may hold a secret."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    if isinstance(error, json.JSONDecodeError):
        return "it is not valid JSON"
    if isinstance(error, ValueError):  # Python and pydantic quote the value after a colon or on a later line.
        return re.split(r": |\n", str(error), maxsplit=1)[0][:200]
    return str(error)[:200]


def parse_each(objects: Iterable[Any], parse: Callable[[Any], T], on_bad: OnBad) -> list[T]:
    """A damaged object is reported and skipped, and the others are still parsed."""
    parsed = []
    for each in objects:
        try:
            parsed.append(parse(each))
        except MALFORMED as error:
            on_bad(describe(error))
    return parsed
