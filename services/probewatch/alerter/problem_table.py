"""Holds the troubles of each pod, node and workload, with what an alert must know of their owner."""

import sys
from functools import lru_cache

from msgspec import Struct, structs

from probewatch.alerter.state import Subject
from probewatch.contracts.states import Failure, PodRecord, StateKey, StateRecord, Trouble, WorkloadRecord
from probewatch.contracts.times import HOUR
from probewatch.core.problems.workloads import names_no_cause

OLDEST_NEWS = HOUR  # A trouble that reaches the alerter this much after its date is history.


class Problem(Struct, gc=False):
    """One trouble of one pod, node or workload."""

    trouble: Trouble
    subject: Subject
    pod: str | None = None
    node: str | None = None
    node_owner: str = ""
    failure: Failure | None = None
    is_ready: bool = False
    held_from: float = 0  # A rule's `hold` counts from here, if that is later than the trouble.

    @property
    def condition(self) -> str:
        return self.trouble.kind

    @property
    def is_open(self) -> bool:
        return self.trouble.ended_at is None

    @property
    def names_no_cause(self) -> bool:
        return self.pod is None and names_no_cause(self.trouble)


def owner_of(key: StateKey) -> str:
    if key.kind == "pod" and key.node and not key.replay:
        return key.uid
    return sys.intern(f"{key.kind} {key.node} {key.uid} {key.replay}")


class ProblemTable:
    """A kill must page for its whole `hold`, even if it comes late. So one that is news is held from its arrival.

    It is news if it reached Kafka after `news_since`, which is how far the alerter has read, in this run or the last.
    """

    def __init__(self, news_since: float) -> None:
        self.news_since = news_since
        self.by_owner: dict[str, list[Problem]] = {}

    def update(self, key: StateKey, record: StateRecord | None, now: float) -> None:
        owner = owner_of(key)
        if record is None:  # A pod that has left fires nothing, not even for the rest of a `hold`.
            self.by_owner[owner] = []
            return
        earlier = {_identity(each.trouble): each for each in self.by_owner.get(owner, ())}
        problems = []
        for trouble in record.troubles:
            problem = _problem_of(trouble, key, record)
            before = earlier.pop(_identity(trouble), None)
            is_known = before is not None and before.trouble.changed_at == trouble.changed_at
            problem.held_from = before.held_from if before and is_known else self._held_from(trouble, key, now)
            problems.append(problem)
        # A state keeps a trouble for an hour after its end, and a rule's `hold` may be longer.
        for problem in earlier.values():
            if problem.is_open:
                problem.trouble = structs.replace(problem.trouble, ended_at=now)
            problems.insert(0, problem)
        self.by_owner[owner] = problems

    def _held_from(self, trouble: Trouble, key: StateKey, now: float) -> float:
        arrived_at = now if trouble.learnt_at > self.news_since else trouble.learnt_at
        return 0 if key.replay or arrived_at - trouble.changed_at >= OLDEST_NEWS else arrived_at


def _identity(trouble: Trouble) -> tuple[str, str | None, str | None]:
    return trouble.kind, trouble.container, trouble.probe


def _problem_of(trouble: Trouble, key: StateKey, record: StateRecord) -> Problem:
    if isinstance(record, WorkloadRecord):
        return Problem(trouble, _shared(Subject(record.cluster, record.namespace, record.workload)))
    node = record.node and sys.intern(record.node)
    if not isinstance(record, PodRecord):
        return Problem(trouble, _shared(Subject(record.cluster, node=node)), node=node)
    subject = Subject(
        record.cluster,
        record.namespace,
        record.workload,
        pod=None if record.workload else record.pod,
        container=trouble.container,
        probe=trouble.probe,
        labels=tuple((record.labels or {}).items()),
    )
    node_owner = owner_of(key._replace(kind="node", uid=""))
    return Problem(trouble, _shared(subject), record.pod, node, node_owner, record.failure, bool(record.ready))


@lru_cache(maxsize=32_768)
def _shared(subject: Subject) -> Subject:
    """The pods of a workload have equal subjects, so one serves them all."""
    return subject
