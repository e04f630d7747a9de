"""What to change. Each workload's findings are worked out from its own records, by the advisor that `advise` uses.

Those of the default span are remembered, and renewed in the background, so that a list of them all is quick.
"""

import asyncio
import time
from bisect import bisect_left
from contextlib import suppress
from typing import NamedTuple

from probewatch.contracts.answers import Finding
from probewatch.contracts.api import Basis, Reply
from probewatch.contracts.wording import counted
from probewatch.core.advice.advisor import BOUNDS, EVIDENCE_KINDS, Advisor
from probewatch.core.assessment import evidence_since
from probewatch.core.problems.cluster import workload_key
from probewatch.core.selection import Selection
from probewatch.history import records
from probewatch.history.current_health import CurrentHealth
from probewatch.history.database import HistoryError, TooSlowError
from probewatch.history.writer import HistoryWriter
from probewatch.queries.replies import basis_of_findings, in_words, unsure_if_empty
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.pods import live_pods
from probewatch.web.parameters import Filters, from_cursor, to_cursor

MAX_CHANGES = 3000
MAX_SUMMARIES = 1000
TIME_PER_REQUEST = 0.03
# A finding also depends on the time, and on other workloads.
FRESH_FOR = 60.0
RENEW_AFTER = 300.0
CHANGING_FOR = 5.0  # A page that is left open does not have a changing workload reviewed more often than this.
PARTIAL = (
    f"A workload's findings rest on its last {MAX_CHANGES} changes and {MAX_SUMMARIES} summaries, and some had more."
)
_KINDS = tuple(sorted(EVIDENCE_KINDS))


class Review(NamedTuple):
    findings: list[Finding]
    doubts: list[str]
    is_partial: bool
    made_at: float


# A list of findings makes one for each workload, and a plain tuple is several times quicker to make than a named one.
_Workload = tuple[str, str]  # The cluster, and the key.


class _Place(NamedTuple):
    """A page can end among the findings of one workload."""

    cluster: str
    key: str
    skipped: int


class Findings:
    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer
        self._reviews: dict[_Workload, Review] = {}

    def page(self, filters: Filters, most: int, *, may_be_late: bool = False) -> Reply[Finding]:
        """A page ends early when its time is up. With `may_be_late` it goes on, with the reviews that it has."""
        selection = filters.selection(self._writer)
        deadline = time.monotonic() + TIME_PER_REQUEST
        place = from_cursor(filters.cursor, _Place) or _Place("", "", 0)
        troubled = self._troubled(selection)
        reply = Reply[Finding](items=[], basis=self._basis(selection, troubled))
        unreviewed = 0
        workloads = self._workloads(selection, troubled)
        has_time = True
        for count, workload in enumerate(workloads[bisect_left(workloads, place[:2]) :]):
            has_time = has_time and (not count or time.monotonic() < deadline)
            review = self._review(workload, filters, selection, has_time=has_time, may_be_late=may_be_late)
            if review is None and may_be_late:
                unreviewed += 1
                continue
            if review and not (review.findings or review.doubts or review.is_partial):
                continue
            skipped = max(0, place.skipped) if workload == place[:2] else 0
            room = most - len(reply.items)
            if review is None or not room or len(reply.basis.doubts) >= most:
                reply.next = to_cursor((*workload, skipped))
                break
            _add(reply, review, skipped, room)
            if len(review.findings) > skipped + room:
                reply.next = to_cursor((*workload, skipped + room))
                break
        if unreviewed:
            reply.basis.unsure.append(f"{counted(unreviewed, 'workload')} with trouble could not be reviewed yet.")
        return reply

    def known_of(self, cluster: str, namespace: str, workload: str) -> list[Finding]:
        """Those of the last review, however old. It costs nothing."""
        review = self._reviews.get((cluster, f"{namespace}/{workload}"))
        return review.findings if review else []

    async def keep_reviewing(self) -> None:
        while True:
            selection = Filters().selection(self._writer)
            workloads = self._workloads(selection, self._troubled(selection))
            self._reviews = {each: self._reviews[each] for each in workloads if each in self._reviews}
            due = [each for each in workloads if not self._is_current(each, RENEW_AFTER)]
            for workload in sorted(due, key=lambda each: each in self._reviews):
                began = time.monotonic()
                with suppress(TooSlowError, HistoryError), self._writer.database.time_limit():
                    self._renew(workload, selection)
                # The readers come first, and so does the input, all the more while it is behind.
                await asyncio.sleep(
                    (49 if self._writer.faults or self._writer.history_faults else 9) * (time.monotonic() - began)
                )
            await asyncio.sleep(1)

    def _troubled(self, selection: Selection) -> dict[str, list[str]]:
        """For each cluster, the keys of the workloads in the scope that there is evidence about."""
        found = {}
        for present in self._writer.presents_of(selection.cluster):
            troubled_at = present.notes.troubled_at
            keys = selection.scope.within(present.health).keys_among(troubled_at)
            found[present.cluster] = [key for key in keys if troubled_at[key] >= (selection.since or 0)]
        return found

    def _basis(self, selection: Selection, troubled: dict[str, list[str]]) -> Basis:
        scope = selection.scope
        basis = joined_basis(
            self._writer,
            selection.cluster,
            lambda present: basis_of_findings(present.assessment, scope, troubled[present.cluster]),
        )
        basis.unsure += self._writer.doubts_about_span(selection.since, selection.until)
        basis.limits += self._writer.remarks_on_span(selection.since)
        return unsure_if_empty(basis, scope)

    def _workloads(self, selection: Selection, troubled: dict[str, list[str]]) -> list[_Workload]:
        found = []
        for present in self._writer.presents_of(selection.cluster):
            keys = troubled[present.cluster]
            if keys and (selection.pod is not None or selection.node is not None):
                keys = list(self._keys_of_pods(present, selection).intersection(keys))
            found += [(present.cluster, key) for key in sorted(keys)]
        return found

    def _keys_of_pods(self, present: CurrentHealth, selection: Selection) -> set[str]:
        past = records.changes(self._writer.database, selection._replace(cluster=present.cluster), MAX_CHANGES // 3)
        keys = {workload_key(each.namespace, each.workload, each.pod) for each in past.records}
        return keys | {f"{each.namespace}/{each.workload}" for each in live_pods(present, selection)}

    def _review(
        self, workload: _Workload, filters: Filters, selection: Selection, *, has_time: bool, may_be_late: bool
    ) -> Review | None:
        if filters.since is not None or filters.until is not None:
            return self._work_out(workload, selection) if has_time else None
        known = self._reviews.get(workload)
        if may_be_late and (not has_time or (known and time.monotonic() - known.made_at < CHANGING_FOR)):
            return known
        if self._is_current(workload, FRESH_FOR):
            return known
        return self._renew(workload, selection) if has_time else None

    def _is_current(self, workload: _Workload, seconds: float) -> bool:
        cluster, key = workload
        known = self._reviews.get(workload)
        if known is None or key in self._writer.presents[cluster].unreviewed:
            return False
        return not self._writer.is_live or time.monotonic() - known.made_at < seconds

    def _renew(self, workload: _Workload, selection: Selection) -> Review:
        cluster, key = workload
        review = self._reviews[workload] = self._work_out(workload, selection)
        self._writer.presents[cluster].unreviewed.discard(key)
        return review

    def _work_out(self, workload: _Workload, span: Selection) -> Review:
        cluster, key = workload
        present = self._writer.presents[cluster]
        database = self._writer.database
        namespace, name = key.split("/", 1)
        now = present.assessment.now if span.until is None else min(span.until, present.assessment.now)
        since = span.since or 0
        read_from = evidence_since(since, now) if self._writer.is_live else 0
        own = Selection(cluster, namespace, workload=name, since=read_from, until=span.until)
        changes = records.changes(database, own._replace(kinds=_KINDS), MAX_CHANGES)
        summaries = records.summaries(database, own, MAX_SUMMARIES)
        advisor = Advisor(cluster, present.health, BOUNDS)
        for change in changes.in_order_of_arrival:
            advisor.add_change(change)
        for summary in summaries.in_order_of_arrival:
            advisor.add_summary(summary)
        for pod in present.saved_pods.get(key, ()):
            advisor.add_pod(pod)
        advisor.state.turned_unready = present.notes.advice.turned_unready
        doubts = [in_words(each) for each in advisor.doubts(key, now, since)]
        is_partial = changes.has_more or summaries.has_more
        return Review(advisor.findings(key, now, since), doubts, is_partial, time.monotonic())


def _add(reply: Reply[Finding], review: Review, skipped: int, room: int) -> None:
    reply.items += review.findings[skipped : skipped + room]
    if not skipped:
        reply.basis.doubts += review.doubts
    if review.is_partial and PARTIAL not in reply.basis.limits:
        reply.basis.limits.append(PARTIAL)
