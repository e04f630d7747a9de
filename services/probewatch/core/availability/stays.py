"""A *stay* is a stretch of time in which one pod was starting, ready or unready. A *sighting* can begin one.

Sightings come from changes, through the ledger's own fold, and from states, which put right what the changes lack.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from probewatch.contracts.faults import WARNINGS
from probewatch.contracts.records import Change
from probewatch.contracts.states import PodRecord, PodStatus, Trouble
from probewatch.core.availability.units import milliseconds
from probewatch.core.problems import conditions
from probewatch.core.problems.retelling import Retelling
from probewatch.core.problems.troubles import ROUNDING

PodState = Literal["starting", "ready", "unready", "gone"]
NEVER = 2**60
SAME_MOMENT = round(ROUNDING * 1000)  # Of two reports this close, the one that came later stands.
_OF_READINESS = ("pod_ready", "pod_unready", "found_ready", "found_unready")
_OF_A_FAILED_START = ("blocked", "never_ready")
KINDS = (*_OF_READINESS, *_OF_A_FAILED_START, *conditions.POD_ENDS, "unblocked")


class Pod(NamedTuple):
    uid: str
    node: str  # A pod that waits for a node has "", and other stays once it has one.
    name: str
    revision: str | None


class Stay(NamedTuple):
    pod: Pod
    state: PodState
    began: int
    ended: int


class Sighting(NamedTuple):
    state: PodState
    since: int
    at: int
    only_after: tuple[PodState | None, ...] = ()  # If given, it counts only after these. None is an unknown pod.
    counts_from: int = NEVER  # From then on the pod's workload is no longer new: it has served, or is a problem.


def pod_of(change: Change) -> Pod:
    return Pod(change.pod_uid or "", change.node or "", change.pod or "", change.workload_revision)


def sightings_in(change: Change) -> Iterator[Sighting]:
    if change.pod_uid is None or change.kind not in KINDS:
        return
    seconds = change.time.timestamp()
    at = milliseconds(seconds)
    if conditions.shows_departure(change):
        yield Sighting("gone", at, at, only_after=("starting", "ready", "unready"))
        return
    status = Retelling().apply(change).record
    if not isinstance(status, PodRecord) or status.ready is None:
        return
    # What a change says of the time before it counts only where the changes of that time are not at hand.
    lasted = change.running_seconds if change.kind == "never_ready" else change.duration_seconds
    before = milliseconds(conditions.earlier_by(seconds, lasted))
    if before < at and change.kind == "pod_unready":
        yield Sighting("ready", before, before, only_after=(None,), counts_from=before)
    elif before < at and change.kind in ("pod_ready", "never_ready"):
        yield Sighting("starting", before, before, only_after=(None,))
    # A pod can be blocked, or have a container that was never ready, while its Ready condition says otherwise.
    only_after: tuple[PodState | None, ...] = (None, "starting") if change.kind in _OF_A_FAILED_START else ()
    yield sighting_of(status, at)._replace(only_after=only_after)


def sighting_of(status: PodStatus, at: int) -> Sighting:
    since = milliseconds(status.changed_at)
    if status.ready or status.has_been_ready:
        return Sighting("ready" if status.ready else "unready", since, at, counts_from=since)
    counts_from = problem_from(status.troubles)
    return Sighting("starting" if counts_from == NEVER else "unready", since, at, counts_from=counts_from)


def problem_from(troubles: Iterable[Trouble]) -> int:
    problems = (each for each in troubles if each.reason and each.ended_at is None and each.kind not in WARNINGS)
    return min((milliseconds(max(each.since, each.due_at)) for each in problems), default=NEVER)


def beginning_of(sighting: Sighting, last: Stay | None) -> int | None:
    """When the sighting's stay begins, or None if it begins none. `last` is the pod's stay at the time."""
    if sighting.only_after and (last.state if last else None) not in sighting.only_after:
        return None
    if last is None or last.began <= sighting.since:
        return sighting.since
    # It claims a time of which something else is known, so it speaks only for its own moment.
    return None if last.state == sighting.state else max(sighting.at, last.began)


def stays_in(changes: Iterable[Change]) -> list[Stay]:
    """For changes that are in order of time."""
    by_pod: dict[tuple[str, str], list[Stay]] = defaultdict(list)
    for change in changes:
        pod = pod_of(change)
        for sighting in sightings_in(change):
            stays = by_pod[pod.uid, pod.node]
            began = beginning_of(sighting, stays[-1] if stays else None)
            if began is None:
                continue
            if stays:
                stays[-1] = stays[-1]._replace(ended=began)
            stays.append(Stay(pod, sighting.state, began, NEVER))
    return [stay for stays in by_pod.values() for stay in stays if stay.state != "gone"]
