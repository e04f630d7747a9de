"""Makes sense of a request for a view: the reader's zone, the span, and any mistake in its fields.

An address has its times in UTC or as durations, so that it means the same to everyone. What a reader types is in
their own zone, and leads to such an address.
"""

import math
import re
from datetime import UTC
from typing import NamedTuple

from probewatch.contracts.times import parse_duration, parse_moment, to_datetime
from probewatch.core.links import View, link
from probewatch.core.selection import Selection, parse_labels
from probewatch.history.writer import HistoryWriter
from probewatch.queries.clock import Clock, zone_named
from probewatch.web.pages.parameters import PageFilters

PRESETS = ("15m", "1h", "6h", "24h", "7d", "30d")
_DURATION = re.compile(r"[\d.smhd]*[smhd]")


class RedirectError(Exception):
    """What was typed has been understood, and has this address."""


class Asking(NamedTuple):
    view: View
    filters: PageFilters
    selection: Selection
    clock: Clock
    own_zone: str | None  # This is the browser's.
    is_past: bool  # The view is as of the end of its span, and not of now.
    fields: dict[str, str]  # This is the text of each field of the form.
    mistakes: dict[str, str]

    def address(self, **changed: object) -> str:
        kept = self.filters.model_dump(exclude_defaults=True) | {"cursor": None, "skip": None, "row": None}
        span = {name: kept.pop(name, None) for name in ("since", "until")}  # They read best together, at the end.
        return link(self.view, **kept | span | changed)


def in_address(seconds: float) -> str:
    return f"{to_datetime(seconds):%Y-%m-%dT%H:%M:%SZ}"


def pinned(since: float, until: float) -> dict[str, str]:
    return {"since": in_address(math.floor(since)), "until": in_address(math.floor(until))}


def understand(writer: HistoryWriter, view: View, asked: PageFilters, filters: PageFilters, cookie: str) -> Asking:
    """`filters` are those of `asked` that the view takes. One that has a mistake is left out, and named."""
    own_zone = cookie if zone_named(cookie) else None
    clock = Clock(zone_named(filters.tz) or zone_named(own_zone) or UTC)
    now = filters.now(writer)
    fields = {name: getattr(filters, name) or "" for name in ("since", "until", "labels")}
    mistakes = _mistakes_in(filters, now)
    filters = filters.model_copy(update=dict.fromkeys(mistakes))
    selection = filters.selection(writer)
    for name in ("since", "until"):
        if name not in mistakes and fields[name] and not _DURATION.fullmatch(fields[name]):
            fields[name] = clock.full(getattr(selection, name))
    is_past = selection.until is not None and selection.until < writer.now - 0.001
    asking = Asking(view, filters, selection, clock, own_zone, is_past, fields, mistakes)
    if asked.typed:
        fields |= {"since": asked.start or "", "until": asked.end or ""}
        span = _read_fields(asking, now, selection.until if is_past and selection.until else now)
        if not mistakes:
            raise RedirectError(asking.address(span=None, **span))
    return asking


def _mistakes_in(filters: PageFilters, now: float) -> dict[str, str]:
    mistakes = {}
    times = {}
    for name in ("since", "until"):
        try:
            times[name] = parse_moment(text, now) if (text := getattr(filters, name)) else None
        except ValueError as error:
            mistakes[name] = f"{name}: {error}"
    since = times.get("since")
    until = times.get("until")
    if since is not None and until is not None and until < since:
        mistakes["until"] = "until: it is before the beginning"
    try:
        parse_labels(filters.labels)
    except ValueError as error:
        mistakes["labels"] = f"labels: {error}"
    return mistakes


def _read_fields(asking: Asking, now: float, shown_until: float) -> dict[str, str | None]:
    """A bare time of day is on the day that is shown, so that an outage of last week can be narrowed."""
    clock = asking.clock
    end_of_day = clock.local(shown_until).replace(hour=23, minute=59, second=59).timestamp()
    span: dict[str, str | None] = {"since": None, "until": None}
    times = {"since": 0.0, "until": now}
    for name in span:
        text = asking.fields[name]
        if text in ("", "now") and (name == "until" or not text):
            continue
        try:
            if _DURATION.fullmatch(text):
                times[name] = now - parse_duration(text)
                span[name] = text
                continue
            # An end with no day is the first such time after the beginning.
            has_a_time = name == "until" and asking.fields["since"] and ":" in text[:3]
            times[name] = clock.read(text, times["since"] + 86399 if has_a_time else min(now, end_of_day))
            span[name] = in_address(max(0, times[name]))
        except ValueError as error:
            asking.mistakes[name] = str(error)
    if not asking.mistakes and times["until"] <= times["since"]:
        asking.mistakes["until"] = "The span must end after it begins"
    return span
