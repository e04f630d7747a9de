"""How things were at a past moment.

A workload's pods then are in its stays, and what was wrong with them is retold from their changes by the ledger's fold.
"""

import time
from collections import Counter
from itertools import takewhile
from typing import NamedTuple, get_args

from msgspec import structs

from probewatch.contracts.answers import Problem
from probewatch.contracts.records import Change
from probewatch.contracts.states import StateKey, Update
from probewatch.contracts.times import to_datetime
from probewatch.contracts.wording import counted
from probewatch.core.availability.phases import Condition, Phase
from probewatch.core.availability.stays import Stay
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.report import Found, Rank, members_by_reason, problem_of, rank_of
from probewatch.core.problems.retelling import Retelling
from probewatch.core.problems.state import HealthState
from probewatch.core.selection import Selection
from probewatch.history import records
from probewatch.history.database import Database
from probewatch.history.timelines import beginnings, reading
from probewatch.history.timelines.reading import Workload
from probewatch.web.answers.availability import Meter

CHANGES_LOOKED_BACK = 1000  # In a large history each is a read from the disk.
MAX_PODS_AT_BEGINNING = 300
# A large history is read from the disk, and a question is stopped after 2 s. Part of an answer is better than none.
TIME_FOR_PHASES = 0.7
FIRST_PAGE = 50
TIME_FOR_FIRST_PAGE = 0.6
TIME_TO_RETELL = 0.2
_WORST_FIRST = get_args(Condition)


class Moment(NamedTuple):
    problems: dict[Rank, Problem]  # The worst comes first.
    conditions: Counter[str]
    pods: int
    doubts: list[str]


def as_of(database: Database, meter: Meter, workloads: list[Workload], within: Selection | None = None) -> Moment:
    """It is about the end of the meter's span. `within` can name a pod or a node."""
    deadline = time.monotonic() + TIME_FOR_PHASES
    in_time = takewhile(lambda _: time.monotonic() < deadline, workloads)
    phases = [(each, meter.last_phase(each)) for each in in_time]
    doubts = []
    if unread := len(workloads) - len(phases):
        doubts.append(f"{counted(unread, 'workload')} could not be read in time. Reload, or choose a namespace.")
    phases = [pair for pair in phases if pair[1].condition != "absent"]
    phases.sort(key=lambda pair: _WORST_FIRST.index(pair[1].condition) if pair[1].condition in _WORST_FIRST else 0)
    conditions = Counter[str](phase.condition for _, phase in phases)
    seen = [pair for pair in phases if pair[1].condition != "unknown"]
    if len(seen) < len(phases):
        doubts.append(f"{counted(len(phases) - len(seen), 'workload')} could not be seen at that moment.")
    began = time.monotonic()
    problems = {}
    for number, (workload, phase) in enumerate(seen):
        if time.monotonic() - began > (TIME_FOR_FIRST_PAGE if number < FIRST_PAGE else TIME_TO_RETELL):
            rest = counted(len(seen) - number, "workload")
            doubts.append(f"The problems of {rest} were not worked out. The worst come first. Choose a namespace.")
            break
        problems.update(_problems_of(database, workload, phase, meter.until, within or Selection()))
    pods = sum(max(phase.ready, phase.wanted) for _, phase in seen)
    return Moment(dict(sorted(problems.items())), conditions, pods, doubts)


def _problems_of(
    database: Database, workload: Workload, phase: Phase, at: int, within: Selection
) -> dict[Rank, Problem]:
    stays = reading.stays_between(database, workload.id, at, at + 1)
    health = _health_at(database, workload, phase, at, stays)
    own = health.workloads.get(f"{workload.namespace}/{workload.name}")
    if own is None:
        return {}
    problems = {}
    for reason, members in members_by_reason(health, own, at / 1000).items():
        pods = [pod for pod, _ in members if pod and within.pod in (None, pod.name) and within.node in (None, pod.node)]
        if pods or not (within.pod or within.node):
            found = Found(workload.cluster, health, own, reason, members, at / 1000)
            problems[rank_of(found)] = problem_of(found)
    return problems


def _health_at(database: Database, workload: Workload, phase: Phase, at: int, stays: list[Stay]) -> ClusterHealth:
    health = ClusterHealth(HealthState())
    retelling = Retelling()
    alive = {stay.pod[:2] for stay in stays}
    for change in _changes_until(database, workload, at):
        if (change.pod_uid, change.node or "") in alive:
            health.update(retelling.apply(change))
    for stay in stays:
        pod = health.pod(stay.pod.uid)
        if pod is None or bool(pod.ready) != (stay.state == "ready"):
            health.update(retelling.apply(_found(workload, stay, at)))
    if record := reading.controller_at(database, workload.id, at):
        short_since = phase.time / 1000 if phase.ready < phase.wanted else None
        record = structs.replace(record, ready=phase.ready, short_since=short_since)
        health.update(Update(StateKey(workload.cluster, "workload", workload.namespace, workload.name), record, 0))
    return health


def _changes_until(database: Database, workload: Workload, at: int) -> list[Change]:
    """The latest are all needed, to count repeats. Of earlier ones, the last of each sort is enough."""
    own = Selection(workload.cluster, workload.namespace, workload=workload.name)
    place = records.Place(at + 1, 0)
    latest = records.changes_before(database, own, place, CHANGES_LOOKED_BACK)
    if len(latest) < CHANGES_LOOKED_BACK:
        return latest
    known = {each.id for each in latest}
    last_of_sorts = beginnings.before(database, own, place, MAX_PODS_AT_BEGINNING).changes
    return [*(each for each in last_of_sorts if each.id not in known), *latest]


def _found(workload: Workload, stay: Stay, at: int) -> Change:
    """For a pod whose changes are not at hand."""
    return Change(
        kind="found_ready" if stay.state == "ready" else "found_unready",
        time=to_datetime(at / 1000),
        duration_seconds=(at - stay.began) / 1000,
        cluster=workload.cluster,
        namespace=workload.namespace,
        workload=workload.name,
        workload_revision=stay.pod.revision,
        node=stay.pod.node or None,
        pod=stay.pod.name,
        pod_uid=stay.pod.uid,
    )
