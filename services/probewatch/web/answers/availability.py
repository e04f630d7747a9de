"""How available each workload was. Time that was not seen is unknown, and never up."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from probewatch.contracts.api import Basis, Reply
from probewatch.contracts.availability import MAX_REVISIONS, Availability, RevisionDowntime
from probewatch.contracts.states import RevisionChange
from probewatch.contracts.times import to_datetime
from probewatch.core.availability.phases import Phase, Totals, between, share_up
from probewatch.core.availability.units import DAY_MS, milliseconds
from probewatch.core.selection import Selection
from probewatch.history import names
from probewatch.history.timelines import reading
from probewatch.history.timelines.phases import DAYS_OF_TOTALS
from probewatch.history.timelines.reading import Watched, Workload
from probewatch.history.writer import HistoryWriter
from probewatch.queries.replies import none_found
from probewatch.web.answers.basis import joined_basis
from probewatch.web.answers.pods import live_pods
from probewatch.web.parameters import from_cursor, to_cursor

TIME_TO_CATCH_UP = 0.05
BEHIND = "Availability is still being worked out from the changes, so its figures may change."
_ALL_UP = Totals()


class _Place(NamedTuple):
    cluster: str
    namespace: str
    name: str


def catch_up(writer: HistoryWriter) -> None:
    """It writes, so it must come before a question's time limit begins."""
    writer.refresh()
    if not writer.is_catching_up:
        writer.work_on_timelines(TIME_TO_CATCH_UP)


def beginning(writer: HistoryWriter, cluster: str | None) -> float:
    """The earliest time of which anything is known."""
    database = writer.database
    times = [each.since for name, each in reading.watched(database).items() if cluster in (None, name)]
    times.append(database.value("SELECT CAST(min(time) AS INTEGER) FROM changes"))
    if not writer.is_live:
        times.append(database.value("SELECT CAST(min(known_since) AS INTEGER) FROM workloads"))
    return min([writer.now, *(each / 1000 for each in times if each is not None)])


class Meter:
    """Measures workloads in one span. It is for one answer."""

    def __init__(self, writer: HistoryWriter, selection: Selection) -> None:
        self._writer = writer
        self._database = database = writer.database
        self.thinned_before = reading.thinned_before(database)
        self._is_behind = writer.timelines.work_left > 0
        until = milliseconds(writer.now if selection.until is None else selection.until)
        since = milliseconds(selection.since or beginning(writer, selection.cluster))
        # Only daily totals are left of the time before the records, so a span takes whole days there.
        self.since = self.snapped(min(since, until))
        self.until = self.snapped(until + DAY_MS - 1) if until < self.thinned_before else until
        self.selection = selection._replace(since=self.since / 1000, until=self.until / 1000)
        self._known = {name: self._known_of(name, each) for name, each in reading.watched(database).items()}

    def snapped(self, time: int) -> int:
        return time - time % DAY_MS if time < self.thinned_before else time

    def _known_of(self, cluster: str, watched: Watched) -> Watched:
        writer = self._writer
        present = writer.presents.get(cluster)
        since = max(watched.since, self.snapped(self.thinned_before - DAYS_OF_TOTALS * DAY_MS))
        if present is None:
            return Watched(since, watched.until)
        until = milliseconds(writer.now if writer.is_live else present.assessment.now)
        if writer.is_catching_up:
            until = min(until, watched.until)
        elif writer.is_live and (writer.faults or present.assessment.faults):
            until = min(until, max(watched.until, milliseconds(present.seen_until)))
        return Watched(since, until)

    def known(self, workload: Workload) -> Watched:
        known = self._known.get(workload.cluster, Watched(0, 0))
        return known if workload.known_since is None else known._replace(since=workload.known_since)

    def workloads(self, after: tuple[str, str, str] = ("", "", ""), enough: int = -1, part: str = "") -> list[Workload]:
        """Some of them may have come into being only after the span. It may stop once it has `enough`."""
        selection = self.selection
        is_sifted = selection.labels or selection.workload or selection.node or selection.pod
        found = reading.workloads(self._database, selection, after, -1 if is_sifted else enough, part)
        presents = self._writer.presents_of(selection.cluster)
        if selection.labels or selection.workload:
            scopes = {each.cluster: selection.scope.within(each.health) for each in presents}
            found = [each for each in found if scopes.get(each.cluster, selection.scope).has(each.namespace, each.name)]
        if selection.node is not None or selection.pod is not None:
            owners = {pod[:3] for present in presents for pod in live_pods(present, selection)}
            found = [each for each in found if each[1:4] in owners]
        return found

    def totals(self, workload: Workload) -> Totals:
        return next(self.totals_between(workload, [self.since, self.until]))

    def totals_between(self, workload: Workload, edges: list[int]) -> Iterator[Totals]:
        """Those of each span from one edge to the next."""
        known = self.known(workload)
        inner = [min(max(each, known.since), known.until) for each in edges]
        phases = self._phases_before(workload, inner)
        for index, (since, until) in enumerate(pairwise(inner)):
            first = phases[index]
            last = phases[index + 1]
            if first is last and first.condition == "up" and (since, until) == (edges[index], edges[index + 1]):
                yield _ALL_UP  # Most cells of most strips are like this.
                continue
            totals = between(first, since, last, until) if since < until else Totals()
            if totals.down and self._outage_ends_at(workload, first, since):
                totals = totals._replace(outages=totals.outages - 1)
            outside = edges[index + 1] - edges[index] - (until - since)
            after = max(0, edges[index + 1] - max(edges[index], known.until)) if last.condition == "absent" else 0
            yield totals._replace(unknown=totals.unknown + outside - after, absent=totals.absent + after)

    def _outage_ends_at(self, workload: Workload, phase: Phase, time: int) -> bool:
        return phase.in_outage and not reading.phase_at(self._database, workload.id, time).in_outage

    def _phases_before(self, workload: Workload, times: list[int]) -> list[Phase]:
        """It goes backwards, so that a phase which covers many of the times is read once."""
        phases: list[Phase] = []
        for time in reversed(times):
            is_same = bool(phases) and phases[-1].time < time
            phases.append(phases[-1] if is_same else reading.phase_at(self._database, workload.id, time - 1))
        return phases[::-1]

    def last_phase(self, workload: Workload) -> Phase:
        """How it was at the end of the span."""
        known = self.known(workload)
        phase = reading.phase_at(self._database, workload.id, min(self.until, known.until))
        is_known = max(known.since, self.thinned_before) <= self.until <= known.until
        has_gone = phase.condition == "absent" and self.until > known.until
        return phase if is_known or has_gone else phase._replace(condition="unknown")

    def existed(self, workload: Workload, totals: Totals) -> bool:
        if not totals.absent or totals.absent + totals.unknown < self.until - self.since:
            return True
        return self.last_phase(workload).condition == "starting"

    def availability(self, workload: Workload, totals: Totals) -> Availability:
        return Availability(
            cluster=workload.cluster,
            namespace=workload.namespace,
            workload=workload.name,
            revisions=self._revisions(workload),
            **_figures(totals, self.since, self.until),
        )

    def rollouts(self, workload: Workload, most: int) -> list[RevisionChange]:
        own = Selection(workload.cluster, workload.namespace, workload=workload.name)
        own = own._replace(since=max(self.since, self.thinned_before) / 1000, until=self.until / 1000)
        return names.revision_changes_of(self._database, own, most)

    def _revisions(self, workload: Workload) -> list[RevisionDowntime]:
        rollouts = self.rollouts(workload, MAX_REVISIONS)
        if not rollouts:
            return []
        if len(rollouts) < MAX_REVISIONS and (first := milliseconds(rollouts[0].at)) > self.since:
            stays = reading.stays_between(self._database, workload.id, first - 1, first, most=100)
            revisions = (each.pod.revision for each in stays if each.pod.revision != rollouts[0].revision)
            rollouts.insert(0, RevisionChange(at=self.since / 1000, revision=next(revisions, None)))
        edges = [*(milliseconds(each.at) for each in rollouts), self.until]
        parts = zip(rollouts, self.totals_between(workload, edges), pairwise(edges), strict=True)
        return [
            RevisionDowntime(revision=rollout.revision, changes=list(rollout.changes), **_figures(totals, *span))
            for rollout, totals, span in parts
        ]

    @property
    def doubts(self) -> list[str]:
        return [BEHIND] if self._is_behind else []

    @property
    def limits(self) -> list[str]:
        if self.since >= self.thinned_before:
            return []
        before = f"{to_datetime(self.thinned_before / 1000):%Y-%m-%d %H:%M} UTC"
        return [f"Before {before} only daily totals are kept, so the span has whole UTC days there."]

    def add_remarks(self, basis: Basis) -> None:
        basis.unsure += self.doubts
        basis.limits += self.limits


def _figures(totals: Totals, since: int, until: int) -> dict[str, Any]:
    return {
        "since": to_datetime(since / 1000),
        "until": to_datetime(until / 1000),
        "seconds_down": totals.down / 1000,
        "seconds_degraded": totals.degraded / 1000,
        "seconds_unknown": totals.unknown / 1000,
        "seconds_absent": totals.absent / 1000,
        "outages": totals.outages,
        "availability": share_up(totals, until - since),
    }


def availability_page(
    writer: HistoryWriter, selection: Selection, most: int | None, cursor: str | None = None
) -> Reply[Availability]:
    meter = Meter(writer, selection)
    reply = Reply[Availability](items=[], basis=joined_basis(writer, selection.cluster))
    workloads = meter.workloads(from_cursor(cursor, _Place) or ("", "", ""), -1 if most is None else most + 1)
    for workload in workloads[:most]:
        totals = meter.totals(workload)
        if meter.existed(workload, totals):
            reply.items.append(meter.availability(workload, totals))
    if most is not None and len(workloads) > most:
        reply.next = to_cursor(workloads[most - 1][1:4])
    reply.basis.unsure += writer.doubts_about_span(meter.selection.since, meter.selection.until)
    meter.add_remarks(reply.basis)
    if not (reply.items or reply.next or cursor or reply.basis.unsure):
        reply.basis.unsure.append(none_found(selection.scope))
    return reply
