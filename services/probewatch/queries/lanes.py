"""Lays out how each pod and probe was over time.

A lane shows the state that held, and not only its changes. It begins with the changes before the span, so the picture
of any span is that of the whole history, cut to the span.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from probewatch.contracts.records import Change, Summary
from probewatch.contracts.times import HOUR, LATEST_TIME, hour_of
from probewatch.contracts.wording import tone
from probewatch.core.availability.stays import Stay, stays_in
from probewatch.core.problems.conditions import POD_ENDS, began_at
from probewatch.queries.axis import Axis, Span
from probewatch.queries.history import History

MAX_OWNERS = 120
MAX_MARKS_PER_LANE = 400
_OF_STAYS = {"starting": "idle", "ready": "good", "unready": "bad"}
_OF_CHANGES = {
    "failing": "doubtful",
    "failed": "bad",
    "never_ready": "bad",
    "blocked": "bad",
    "node_not_ready": "bad",
    "node_silent": "unseen",
    "errored": "unseen",
    "stalled": "unseen",
    "passed": "good",
    "recovered": "good",
    "unblocked": None,
    "node_back": None,
    "node_ready": None,
}
_WORST_FIRST = ("bad", "doubtful", "good", "plain")
_CALM = ("good", "plain", "idle")


class Stretch(NamedTuple):
    since: float
    until: float
    tone: str


class Mark(NamedTuple):
    left: int
    tone: str
    change: Change
    others: int  # So many more changes have the same place, and would be covered by it.


class Lane(NamedTuple):
    name: str
    stretches: list[Stretch]
    spans: list[Span]
    marks: list[Mark]

    @property
    def is_calm(self) -> bool:
        return all(each.tone in _CALM for each in self.spans) and all(each.tone in _CALM for each in self.marks)


class Owner(NamedTuple):
    """A pod or a node, with its own lane and those of its probes."""

    key: str
    namespace: str | None
    pod: str | None
    node: str | None
    own: Lane
    lanes: list[Lane]

    @property
    def is_healthy(self) -> bool:
        """What its node's gap hides is shown on the node's lane."""
        own = self.own._replace(spans=[each for each in self.own.spans if each.tone != "blind"])
        return own.is_calm and all(lane.is_calm for lane in self.lanes)


class PodStay(NamedTuple):
    namespace: str | None
    stay: Stay


class Layout(NamedTuple):
    troubled: list[Owner]
    healthy: list[Owner]
    left_out: int


def lay_out(history: History, axis: Axis, stays: Sequence[PodStay] = (), cut_at: float = 0) -> Layout:
    """A pod that has no stays among these gets them from its changes. The changes before `cut_at` are not at hand."""
    changes: dict[str, list[Change]] = defaultdict(list)
    for change in (*history.earlier, *history.changes):
        changes[change.pod_uid or f"node {change.node}"].append(change)
    stays_of: dict[str, list[PodStay]] = defaultdict(list)
    for each in stays:
        stays_of[each.stay.pod.uid].append(each)
    summaries: dict[str | None, list[Summary]] = defaultdict(list)
    for summary in history.summaries:
        summaries[summary.pod_uid].append(summary)
    owners = []
    for key in changes.keys() | stays_of.keys():
        own = changes.get(key, [])
        if own and own[0].pod_uid is None:
            owners.append(Owner(key, None, None, own[0].node, _lane("node", list(_of_changes(own)), own, axis), []))
        else:
            pod_stays = stays_of.get(key) or [PodStay(own[0].namespace, each) for each in stays_in(own)]
            owners.append(_pod(key, own, pod_stays, summaries[key], changes, axis, cut_at))
    owners = [each for each in owners if each.own.spans or each.own.marks or each.lanes]
    # Nodes come first, because they can explain what their pods show.
    owners.sort(key=lambda each: (each.pod is not None, each.is_healthy, each.pod or "", each.key))
    nodes = [each for each in owners if each.pod is None and (each.own.spans or not _only_began(each.own))]
    shown = [*nodes, *(each for each in owners if each.pod is not None)]
    troubled = [each for each in shown[:MAX_OWNERS] if each.pod is None or not each.is_healthy]
    return Layout(troubled, shown[len(troubled) : MAX_OWNERS], max(0, len(shown) - MAX_OWNERS))


def _only_began(lane: Lane) -> bool:
    return all(mark.change.kind == "gap" for mark in lane.marks)


def _pod(
    uid: str,
    changes: list[Change],
    stays: list[PodStay],
    summaries: list[Summary],
    of_all: dict[str, list[Change]],
    axis: Axis,
    cut_at: float,
) -> Owner:
    if changes:
        names = (changes[-1].namespace, changes[-1].pod, changes[-1].node)
    else:
        names = (stays[0].namespace, stays[0].stay.pod.name, stays[0].stay.pod.node)
    stretches = sorted(Stretch(each.began / 1000, each.ended / 1000, _OF_STAYS[each.state]) for _, each in stays)
    began = stretches[0].since if stretches else LATEST_TIME
    ended = min((each.time.timestamp() for each in changes if each.kind in POD_ENDS), default=LATEST_TIME)
    ended = min(ended, stretches[-1].until) if stretches else ended
    gaps = _gaps(of_all.get(f"node {names[2]}", []))
    stretches += [Stretch(max(began, each.since), min(ended, each.until), "blind") for each in gaps]
    by_lane: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        by_lane[_name_of_lane(change)].append(change)
    own = _lane("pod", stretches, by_lane.pop("", []), axis)
    lanes = []
    for name, in_lane in sorted(by_lane.items()):
        found = _of_probe(in_lane, changes, summaries) if in_lane[0].kind != "restarted" else []
        found = [Stretch(max(each.since, cut_at), min(each.until, ended), each.tone) for each in found]
        if cut_at:
            found.append(Stretch(0 if began == LATEST_TIME else began, min(cut_at, ended), "cut"))
        lanes.append(_lane(name, found, in_lane, axis))
    return Owner(uid, *names, own, [each for each in lanes if each.spans or each.marks])


def _name_of_lane(change: Change) -> str:
    subjects = {"restarted": "restarts", "blocked": "blocked", "unblocked": "blocked"}
    subject = subjects.get(change.kind, change.probe)
    return " · ".join(filter(None, [change.container, subject])) if subject else ""


def _lane(name: str, stretches: list[Stretch], changes: list[Change], axis: Axis) -> Lane:
    stretches = [Stretch(max(since, axis.since), min(until, axis.until), shade) for since, until, shade in stretches]
    stretches = [each for each in stretches if each.since < each.until]
    spans = dict.fromkeys(filter(None, (axis.span(*each) for each in stretches)))
    return Lane(name, stretches, list(spans), _marks(changes, axis)[-MAX_MARKS_PER_LANE:])


def _marks(changes: list[Change], axis: Axis) -> list[Mark]:
    """Each place has its worst change, so that in a long span a recovery does not cover its failure."""
    by_place: dict[int, list[Change]] = defaultdict(list)
    for change in changes:
        if axis.has(at := change.time.timestamp()):
            by_place[axis.place(at)].append(change)
    marks = []
    for place, here in by_place.items():
        worst = min(reversed(here), key=lambda each: _WORST_FIRST.index(tone(each.kind)))
        marks.append(Mark(place, tone(worst.kind), worst, len(here) - 1))
    return marks


def _gaps(changes: list[Change]) -> Iterator[Stretch]:
    for change in changes:
        if change.kind == "gap":
            at = change.time.timestamp()
            yield Stretch(at, at + (change.duration_seconds or 0), "unseen")


def _of_changes(changes: list[Change], deaths: Sequence[float] = ()) -> Iterator[Stretch]:
    """Each change that sets a tone holds until the next one. A container's death ends what its probes had said."""
    yield from _gaps(changes)
    steps = [(began_at(each), _tone_after(each)) for each in changes if each.kind in _OF_CHANGES]
    steps = sorted([*steps, *((at, None) for at in deaths)], key=lambda step: step[0])
    for (since, shade), (until, _) in zip(steps, [*steps[1:], (LATEST_TIME, None)], strict=False):
        if shade:
            yield Stretch(since, until, shade)


def _tone_after(change: Change) -> str | None:
    if change.kind == "failed" and change.probe != "readiness":
        return None  # It is a kill.
    if change.kind == "failing" and change.evidence == ("Event",):
        return "reported"  # Events do not say when a run ends, or whether it reached the threshold.
    return _OF_CHANGES[change.kind]


def _of_probe(changes: list[Change], of_pod: list[Change], summaries: list[Summary]) -> Iterator[Stretch]:
    first = changes[0]
    if first.kind in ("blocked", "unblocked"):
        yield from _of_changes(changes)
        return
    deaths = [each.time.timestamp() for each in of_pod if _shows_death(each, first.container)]
    hours = [each for each in summaries if (each.container, each.probe) == (first.container, first.probe)]
    noisy = _noisy_hours(changes, hours)
    for stretch in _of_changes(changes, deaths):
        yield from _with_flakes(stretch, noisy) if stretch.tone == "good" else [stretch]


def _noisy_hours(changes: list[Change], summaries: list[Summary]) -> dict[int, float]:
    """Only an hour's first run of failures is announced. From then on it is noisy, unless its summary has no other."""
    flakes = Counter[int]()
    for summary in summaries:
        flakes[hour_of(summary.hour.timestamp())] += summary.flakes
    decided = {each.episode_id for each in changes if each.kind in ("failed", "never_ready")}
    noisy = {}
    for first in (each for each in changes if each.kind == "failing"):
        at = first.time.timestamp()
        announced = first.episode_id not in decided
        if hour_of(at) not in flakes or flakes[hour_of(at)] > announced:
            noisy[hour_of(at)] = at
    return noisy


def _shows_death(change: Change, container: str | None) -> bool:
    if change.kind == "pod_unready" and change.cause == "container_stopped":
        return any(f" {container} " in each for each in change.evidence)
    is_kill = change.kind == "failed" and change.probe != "readiness"
    return change.container == container and (is_kill or change.kind == "restarted")


def _with_flakes(passing: Stretch, noisy: dict[int, float]) -> Iterator[Stretch]:
    at = passing.since
    for hour, first_flake in sorted(noisy.items()):
        since = max(at, first_flake)
        until = min(passing.until, hour + HOUR)
        if since < until:
            yield Stretch(at, since, "good")
            yield Stretch(since, until, "flaky")
            at = until
    yield Stretch(at, passing.until, "good")
