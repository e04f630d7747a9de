"""A *phase* is a stretch of time in which a workload had the same condition, and the same ready and wanted pods.

Each phase carries the totals of all time before it, like the readings of a meter. So the totals of any span are the
difference of two readings, however long the span is, and old phases can be dropped without changing a later reading.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from probewatch.core.availability.stays import NEVER, Stay

Condition = Literal["down", "degraded", "unknown", "starting", "up", "idle", "absent"]  # The worst comes first.
EVERY_NODE = "*"
# A controller's report that it wants fewer pods can come this much later than the news that they have gone.
REPORT_LAG = 10_000


class Totals(NamedTuple):
    down: int = 0
    degraded: int = 0
    unknown: int = 0
    absent: int = 0  # A first start is part of this, so that it is neither up nor down.
    outages: int = 0


class Phase(NamedTuple):
    time: int = 0
    condition: Condition = "absent"
    ready: int = 0
    wanted: int = 0
    in_outage: bool = False  # It is down, or was when it was last seen.
    totals: Totals = Totals()

    def reading_at(self, time: int) -> Totals:
        down, degraded, unknown, absent, outages = self.totals
        lasted = time - self.time
        condition = self.condition
        return Totals(
            down + lasted * (condition == "down"),
            degraded + lasted * (condition == "degraded"),
            unknown + lasted * (condition == "unknown"),
            absent + lasted * (condition in ("absent", "starting")),
            outages,
        )


class Want(NamedTuple):
    """What the workload's controller says from `time` on. Without a number, it wants the pods that it has."""

    time: int = 0
    controller: Literal["read", "none", "unread"] = "none"
    wanted: int | None = None
    min_ready: int | None = None


class Blindness(NamedTuple):
    node: str
    began: int
    ended: int


class Life(NamedTuple):
    """All that is known of one workload in a span. Its stays reach back a `REPORT_LAG` further."""

    name: str
    counts_from: int  # Before this it is new, and a lack of ready pods is its first start.
    stays: Sequence[Stay]
    wants: Sequence[Want]
    blindness: Sequence[Blindness]


def is_job(workload: str) -> bool:
    """Its pods are meant to stop, and it serves nobody. So it is never down."""
    return workload.startswith(("Job/", "CronJob/"))


def between(first: Phase, since: int, last: Phase, until: int) -> Totals:
    """The phases are those that held at `since`, and just before `until`."""
    pairs = zip(last.reading_at(until), first.reading_at(since), strict=True)
    totals = Totals(*(late - early for late, early in pairs))
    return totals._replace(outages=totals.outages + 1) if first.in_outage and totals.down else totals


def share_up(totals: Totals, length: int) -> float | None:
    seen = length - totals.unknown - totals.absent
    return 1 - totals.down / seen if seen > 0 else None


class _Census:
    """Counts a workload's pods as time moves on."""

    def __init__(self) -> None:
        self.pods = 0
        self.ready = 0
        self._pods_on = Counter[str]()
        self._ready_on = Counter[str]()
        self._blind: dict[str, int] = {}

    def count(self, item: Stay | Blindness, step: int) -> None:
        if isinstance(item, Blindness):
            self._blind[item.node] = self._blind.get(item.node, 0) + step
            if not self._blind[item.node]:
                del self._blind[item.node]
            return
        self.pods += step
        self._pods_on[item.pod.node] += step
        if item.state == "ready":
            self.ready += step
            self._ready_on[item.pod.node] += step

    @property
    def is_unseen(self) -> bool:
        """One pod that is seen to be ready proves that the workload is not down."""
        if EVERY_NODE in self._blind:
            return True
        has_unseen_pods = any(self._pods_on[node] for node in self._blind)
        return has_unseen_pods and self.ready == sum(self._ready_on[node] for node in self._blind)


def phases_of(life: Life, last: Phase, since: int, until: int = NEVER) -> Iterator[Phase]:
    """Those that begin in the span. `last` is the phase before it."""
    steps: dict[int, list[tuple[Stay | Blindness, int]]] = defaultdict(list)
    items: list[Stay | Blindness] = [*life.stays, *life.blindness]
    for item in items:
        if item.ended > max(item.began, since):
            steps[max(item.began, since)].append((item, 1))
            steps[item.ended].append((item, -1))
    want_times = [each.time for each in life.wants]
    times = {since, life.counts_from, *steps, *want_times}
    census = _Census()
    for time in sorted(each for each in times if since <= each < until):
        for item, step in steps.get(time, ()):
            census.count(item, step)
        want = _want_at(life, bisect_right(want_times, time), time, census.pods)
        wanted = census.pods if want.wanted is None else want.wanted
        condition = _condition(life, time, census, want, wanted)
        if (condition, census.ready, wanted) == (last.condition, last.ready, last.wanted):
            continue
        totals = last.reading_at(time)
        if condition == "down" and not last.in_outage:
            totals = totals._replace(outages=totals.outages + 1)
        in_outage = condition == "down" or (condition == "unknown" and last.in_outage)
        last = Phase(time, condition, census.ready, wanted, in_outage, totals)
        yield last


def _want_at(life: Life, reported: int, time: int, pods: int) -> Want:
    """Pods that go just before the controller is heard to want fewer were not wanted."""
    want = life.wants[reported - 1] if reported else Want()
    for following in life.wants[reported : reported + 3]:
        earliest = following.time - REPORT_LAG
        if not want.wanted or time < earliest or following.controller == "unread":
            break
        fewer = max(pods, following.wanted or 0)
        if fewer < want.wanted and pods < sum(stay.began <= earliest < stay.ended for stay in life.stays):
            want = want._replace(wanted=fewer)
    return want


def _condition(life: Life, time: int, census: _Census, want: Want, wanted: int) -> Condition:
    if not census.pods and want.controller != "read":
        return "absent" if want.controller == "none" else "unknown"
    if census.is_unseen:
        return "unknown"
    needed = wanted if want.min_ready is None else min(wanted, want.min_ready)
    if not wanted or is_job(life.name):
        return "idle"
    if census.ready >= needed:
        return "up"
    if census.ready:
        return "degraded"
    return "down" if time >= life.counts_from else "starting"
