"""What `serve` holds in memory about one cluster, so that no question has to read its whole history.

The assessment's health says how each pod is now. From that, the problems of a workload are ranked again only after
it has changed.
"""

import math
import time
from bisect import bisect_left, insort
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from probewatch.contracts.answers import Problem
from probewatch.contracts.records import Change, Summary
from probewatch.contracts.times import HOUR
from probewatch.core.advice.advisor import BOUNDS, AdviceState, Advisor, shows_trouble
from probewatch.core.assessment import Assessment
from probewatch.core.pods import PodView
from probewatch.core.problems.blockage import FIRST_MINUTE
from probewatch.core.problems.cluster import workload_key
from probewatch.core.problems.conditions import began_at
from probewatch.core.problems.remarks import Remark, remark_on
from probewatch.core.problems.report import Found, Rank, members_by_reason, problem_of, rank_of
from probewatch.core.problems.workloads import own_troubles
from probewatch.core.schedule import Schedule

MAX_WORKLOADS = 200_000
LONGEST_START = 600.0
CHECK_AFTER = 10.0


class Notes(Struct):
    """What is remembered beside the health. It is saved, so a new field needs a default. The keys are workloads'."""

    troubled_at: dict[str, float] = {}  # This is the time of the latest evidence for advice.
    revisions: dict[str, str] = {}  # This is the revision that began to run last.
    advice: AdviceState = field(default_factory=AdviceState)  # It has only when each workload turned unready.


class CurrentHealth:
    def __init__(self, assessment: Assessment, notes: Notes | None = None) -> None:
        self.assessment = assessment
        self.notes = notes or Notes()
        self.cluster = assessment.cluster
        self.health = assessment.health
        self.unreviewed: set[str] = set()  # These workloads have evidence that is newer than their findings.
        self.saved_pods: dict[str, list[PodView]] = {}  # Nobody has watched these, so their status is evidence too.
        self._others = Advisor(self.cluster, self.health, BOUNDS, self.notes.advice)
        self._ranks: dict[str, tuple[Rank, ...]] = {}
        self._unranked: set[str] = set()
        self.remarks: dict[str, Remark] = {}  # They are as of the last ranking, so that no request visits every pod.
        self._reviews = Schedule()  # Time alone makes a shortage a problem, and ends a silence.
        self.ranks: list[Rank] = []  # It is kept sorted, as to sort a storm's for each request would be slow.
        self.checks = Schedule()  # It says when a workload's timeline is to be checked against its states.
        self.awaits_check: set[str] = set()
        self.seen_until = 0.0  # The input sets it. It counts only while the states are not fresh.

    def note_change(self, change: Change) -> None:
        key = workload_key(change.namespace, change.workload, change.pod)
        if shows_trouble(change):
            self._note_trouble(key, change.time.timestamp())
            self._others.note_if_unready(key, change)
        elif key in self.notes.troubled_at:
            self.unreviewed.add(key)

    def note_summary(self, summary: Summary) -> None:
        self._note_trouble(
            workload_key(summary.namespace, summary.workload, summary.pod), summary.hour.timestamp() + HOUR
        )

    def _note_trouble(self, key: str, at: float) -> None:
        troubled_at = self.notes.troubled_at
        troubled_at[key] = max(at, troubled_at.pop(key, 0))
        self.unreviewed.add(key)
        if dropped := _trim(troubled_at):
            self.unreviewed.discard(dropped)

    def begins_a_rollout(self, change: Change, is_first_of_its_pod: Callable[[Change], bool]) -> bool:
        """Whether it is about the first pod of a revision, in a workload that has run another."""
        key = f"{change.namespace}/{change.workload}"
        revision = change.workload_revision
        before = self.notes.revisions.get(key)
        if not (change.workload and revision) or revision == before:
            return False
        if before and not (self._is_of_a_new_revision(key, change) and is_first_of_its_pod(change)):
            return False
        self.notes.revisions.pop(key, None)
        self.notes.revisions[key] = revision
        _trim(self.notes.revisions)
        return before is not None

    def _is_of_a_new_revision(self, key: str, change: Change) -> bool:
        """An old revision's pods go on changing during a rollout, and a list finds old pods in no order."""
        began = began_at(change)
        if change.time.timestamp() - began > FIRST_MINUTE:
            return False
        workload = self.health.workloads.get(key)
        pods = workload.pods.values() if workload else ()
        # A pod has a state from its creation, and may have its first change only once it has started.
        is_old = (
            each.first_seen_at < began - LONGEST_START for each in pods if each.revision == change.workload_revision
        )
        return not any(is_old)

    def take_touched(self) -> None:
        """A workload that may have changed is to be ranked again, and checked."""
        now = self.assessment.now
        touched = self.health.take_touched(now)
        while (due := self._reviews.take_due(now)) is not None:
            touched.add(due)
        self._unranked |= touched
        for key in touched - self.awaits_check:
            self.check_later(key)

    def check_later(self, key: str) -> None:
        self.awaits_check.add(key)
        self.checks.set(key, self.assessment.now + CHECK_AFTER)

    @property
    def is_ranked(self) -> bool:
        return not self._unranked

    def rank(self, deadline: float) -> None:
        """Ranks the workloads that have changed, until the monotonic deadline."""
        self.take_touched()
        while self._unranked:
            self._rank_one(self._unranked.pop())
            if time.monotonic() > deadline:
                break

    def ranks_of(self, keys: set[str]) -> list[Rank]:
        """Those of a few workloads. They are current, however many others wait to be ranked."""
        self.take_touched()
        for key in keys & self._unranked:
            self._unranked.remove(key)
            self._rank_one(key)
        return sorted(rank for key in keys for rank in self._ranks.get(key, ()))

    def _rank_one(self, key: str) -> None:
        now = self.assessment.now
        workload = self.health.workloads.get(key)
        ranks = []
        review_at = []
        self.remarks.pop(key, None)
        if workload:
            if any(remark := remark_on(self.health, workload, now)):
                self.remarks[key] = remark
            review_at += [each.due_at for each in own_troubles(self.health, workload)]
            for reason, members in members_by_reason(self.health, workload, now).items():
                found = Found(self.cluster, self.health, workload, reason, members, now)
                ranks.append(rank_of(found))
                review_at.append(found.silenced_until or 0)
        self._reviews.set(key, min((each for each in review_at if each > now), default=math.inf))
        for old in self._ranks.pop(key, ()):
            del self.ranks[bisect_left(self.ranks, old)]
        for new in ranks:
            insort(self.ranks, new)
        if ranks:
            self._ranks[key] = tuple(ranks)

    def problem(self, rank: Rank) -> Problem | None:
        """It is None if the problem has ended since it was ranked."""
        workload = self.health.workloads.get(f"{rank.namespace}/{rank.workload}")
        if workload is None:
            return None
        now = self.assessment.now
        members = members_by_reason(self.health, workload, now).get(rank.reason)
        return problem_of(Found(self.cluster, self.health, workload, rank.reason, members, now)) if members else None


def _trim(table: dict[str, Any]) -> str | None:
    """Past the bound, it drops the key that was set longest ago, and returns it."""
    if len(table) <= MAX_WORKLOADS:
        return None
    oldest = next(iter(table))
    del table[oldest]
    return oldest
