"""The result of one check."""

from typing import Literal, NamedTuple

MAX_SKEW = 2.0


class Finding(NamedTuple):
    status: Literal["ok", "warn", "fail", "skip"]
    check: str
    detail: str
    remedy: str | None = None


def some(names: list[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
