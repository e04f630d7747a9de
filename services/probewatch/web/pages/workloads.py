"""The table of all workloads, each with a strip of its availability.

To sort 15,000 takes too long for each request. So a large table's order is remembered, and renewed in the background.
Its strips are kept as long, and the figures in its rows are always read anew.
"""

import asyncio
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from probewatch.core.availability.phases import Phase, Totals, share_up
from probewatch.core.availability.units import DAY_MS
from probewatch.core.selection import split_workload
from probewatch.errors import ProbewatchError
from probewatch.history.timelines import reading
from probewatch.history.timelines.reading import Workload
from probewatch.history.writer import HistoryWriter
from probewatch.web.answers.availability import Meter
from probewatch.web.pages.asking import Asking
from probewatch.web.pages.parameters import Order

ROWS = 50
CELLS = 60
FEW = 500  # A table of no more than these is sorted for each request.
AT_ONCE = 300
MAX_ORDERS = 16
TIME_TO_SORT = 0.1  # The rest is done in the background, and so is nearly all while the input has a backlog.
RENEW_AFTER = 10.0
FORGET_AFTER = 900.0

_WEIGHTS: dict[Order, Callable[[Totals, int], tuple[float, ...]]] = {
    "down": lambda totals, _: (totals.down, totals.degraded),
    "degraded": lambda totals, _: (totals.degraded, totals.down),
    "outages": lambda totals, _: (totals.outages, totals.down),
    "unknown": lambda totals, _: (totals.unknown,),
    "availability": lambda totals, length: (-2 if (share := share_up(totals, length)) is None else -share,),
    "name": lambda totals, _: (),
}


class Cell(NamedTuple):
    first: int
    width: int
    tone: str


class Row(NamedTuple):
    workload: Workload
    totals: Totals
    share: float | None
    phase: Phase
    strip: list[Cell]


@dataclass
class _Sorted:
    ids: "array[int]" = field(default_factory=lambda: array("q"))
    is_whole: bool = False
    had_time_down: int = 0
    strips: dict[int, list[Cell]] = field(default_factory=dict)
    made_at: float = field(default_factory=time.monotonic)
    renewal: "asyncio.Task[None] | None" = None


class Table(NamedTuple):
    rows: list[Row]
    total: int
    had_time_down: int
    first: int
    is_sorted: bool
    size: int = ROWS


def strip_of(meter: Meter, workload: Workload, cells: int = CELLS) -> list[Cell]:
    """Each cell shows the worst that its time had. Equal neighbours are joined."""
    length = meter.until - meter.since
    edges = [meter.since + length * cell // cells for cell in range(cells + 1)]
    # Where only daily totals are left, each cell shows the whole days that it reaches into.
    days = [(meter.snapped(a), meter.snapped(b + DAY_MS - 1)) for a, b in pairwise(edges) if a < meter.thinned_before]
    days = [(since, min(until, meter.until)) for since, until in days]
    tones = [_tone(next(meter.totals_between(workload, [*span])), span[1] - span[0]) for span in days]
    edges = edges[len(days) :]
    lengths = (until - since for since, until in pairwise(edges))
    tones += map(_tone, meter.totals_between(workload, edges), lengths)
    strip = []
    first = 0
    for tone, same in groupby(tones):
        strip.append(Cell(first, len(list(same)), tone))
        first += strip[-1].width
    return strip


def _tone(totals: Totals, length: int) -> str:
    if totals.down:
        return "down"
    if totals.degraded:
        return "degraded"
    if totals.unknown:
        return "unknown"
    return "absent" if totals.absent >= length else "up"


def row_of(meter: Meter, workload: Workload, strip: list[Cell] | None = None) -> Row:
    totals = meter.totals(workload)
    share = share_up(totals, meter.until - meter.since)
    return Row(workload, totals, share, meter.last_phase(workload), strip or strip_of(meter, workload))


def is_named(workload: Workload, text: str) -> bool:
    """The text is part of a name or a namespace, or it is [NAMESPACE/][KIND/]PART."""
    kind, name = split_workload(workload.name)
    *before, part = text.split("/")
    if part not in name.lower():
        return not before and part in workload.namespace
    return all(each == workload.namespace or split_workload(f"{each}/").kind == kind for each in before)


class Workloads:
    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer
        self._sorted: dict[str, _Sorted] = {}

    def table(self, asking: Asking, meter: Meter) -> Table:
        filters = asking.filters
        found = self._order_for(asking, meter)
        ids = found.ids[filters.row : filters.row + ROWS]
        workloads = filter(None, (reading.workload_by_id(self._writer.database, each) for each in ids))
        rows = [row_of(meter, each, found.strips.get(each.id)) for each in workloads]
        found.strips = {row.workload.id: row.strip for row in rows}
        return Table(rows, len(found.ids), found.had_time_down, filters.row, found.is_whole)

    def _order_for(self, asking: Asking, meter: Meter) -> _Sorted:
        filters = asking.filters
        key = filters.model_dump_json(exclude={"row", "skip", "tz"})
        known = self._sorted.pop(key, None)
        if known is None or time.monotonic() - known.made_at > FORGET_AFTER:
            known = _Sorted()
            steps = _sort(known, asking, meter)
            deadline = time.monotonic() + (0 if self._writer.is_catching_up else TIME_TO_SORT)
            if any(done > FEW and time.monotonic() > deadline for done in steps):
                known.renewal = asyncio.create_task(self._go_on(known, steps))
        elif not (known.renewal or (known.is_whole and self._may_stay(known))):
            known.renewal = asyncio.create_task(self._go_on(known, _sort(known, asking, meter)))
        if known.renewal or len(known.ids) > FEW:
            self._sorted[key] = known
        if len(self._sorted) > MAX_ORDERS:
            del self._sorted[next(iter(self._sorted))]
        return known

    def _may_stay(self, known: _Sorted) -> bool:
        return self._writer.is_catching_up or time.monotonic() - known.made_at < RENEW_AFTER

    async def _go_on(self, known: _Sorted, steps: Iterator[int]) -> None:
        has_more = True
        with suppress(ProbewatchError):  # The next request begins again.
            while has_more:
                await asyncio.sleep(0.02)
                with self._writer.database.time_limit():
                    has_more = next(steps, None) is not None
        known.renewal = None


def _sort(into: _Sorted, asking: Asking, meter: Meter) -> Iterator[int]:
    """It pauses after every few workloads, and says how many it has done."""
    text = (asking.filters.q or "").lower()
    weight_of = _WEIGHTS[asking.filters.sort]
    weighed = []
    had_time_down = 0
    for number, workload in enumerate(meter.workloads(part=text.rpartition("/")[2])):
        if number % AT_ONCE == 0:
            yield number
        if not text or is_named(workload, text):
            totals = meter.totals(workload)
            if meter.existed(workload, totals):
                weighed.append((weight_of(totals, meter.until - meter.since), workload.id))
                had_time_down += totals.down > 0
    weighed.sort(key=lambda pair: pair[0], reverse=True)
    into.ids = array("q", (workload for _, workload in weighed))
    into.had_time_down = had_time_down
    into.strips = {}
    into.is_whole = True
    into.made_at = time.monotonic()
