"""What the views of one workload, pod, node or incident show."""

import heapq
from collections.abc import Iterable
from typing import Any, NamedTuple

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change
from probewatch.contracts.states import RevisionChange
from probewatch.contracts.times import hour_of
from probewatch.core.availability.units import milliseconds
from probewatch.core.problems.cluster import workload_name
from probewatch.core.selection import Selection
from probewatch.history import incidents, names, records, totals
from probewatch.history.timelines import beginnings, reading
from probewatch.history.timelines.reading import Workload
from probewatch.history.writer import HistoryWriter
from probewatch.queries.axis import Axis
from probewatch.queries.history import History
from probewatch.queries.lanes import Layout, PodStay, lay_out
from probewatch.queries.verdict import advice, verdict
from probewatch.web.answers.as_of import MAX_PODS_AT_BEGINNING, as_of
from probewatch.web.answers.availability import Meter
from probewatch.web.answers.pods import LivePod, live_pods
from probewatch.web.pages import charts
from probewatch.web.pages.asking import Asking
from probewatch.web.pages.workloads import Row, row_of
from probewatch.web.parameters import from_cursor, to_cursor

MAX_CHANGES = 600
CHANGES_PER_PAGE = 100
MAX_SUMMARIES = 200
MAX_STAYS = 5000
MAX_RESTARTS = 300
MAX_NODES = 40
MAX_CHANGES_PER_NODE = 10
MAX_PODS = 50
MAX_WORKLOADS = 250
MAX_ROLLOUTS = 50
MAX_INCIDENTS = 5
MAX_MEMBERS = 10
AROUND_INCIDENT = 120.0


class Timeline(NamedTuple):
    changes: list[Change]
    layout: Layout
    rollouts: list[RevisionChange]
    verdict: list[str]
    remarks: list[str]
    older: str | None = None  # This is the cursor of the changes before these.


class _Story:
    """Gathers the history of some pods: their changes, their stays, and how they were when the span began."""

    def __init__(self, writer: HistoryWriter, meter: Meter, axis: Axis, selection: Selection) -> None:
        self._writer = writer
        self._database = writer.database
        self._meter = meter
        self._axis = axis
        self.history = History(selection._replace(since=axis.since, until=selection.until))
        self.history.until = axis.until
        self.workloads: list[Workload] = []
        self.rollouts: list[RevisionChange] = []
        self._stays: list[PodStay] = []
        self._cut_at = 0.0

    def add(self, member: Selection, share: int = 1) -> records.Found[Change]:
        """It takes that share of each bound."""
        database = self._database
        member = member._replace(since=self._axis.since)
        found = records.changes(database, member, MAX_CHANGES // share)
        self.history.add_newest_first(found.records)
        self.history.add_newest_first(records.summaries(database, member, MAX_SUMMARIES // share).records)
        first = found.places[-1] if found.has_more else records.Place(milliseconds(self._axis.since), 0)
        if found.has_more:
            self._cut_at = max(self._cut_at, first.time / 1000)
        earlier = self._changes_before(member, first, share)
        for change in earlier:
            self.history.add_earlier(change)
        for workload in self._workloads_of(member, (*earlier, *found.records)):
            self._add_workload(workload, member, MAX_STAYS // share)
        return found

    def _changes_before(self, member: Selection, first: records.Place, share: int) -> list[Change]:
        """The last of each sort, and all of that hour's, whose runs tell which of its flakes are known."""
        beginning = beginnings.before(self._database, member, first, MAX_PODS_AT_BEGINNING // share)
        if beginning.has_more_pods:
            self.history.remark("It has many pods, so the probes of those that changed least lately begin blank.")
        if self._writer.timelines.changes_waiting:
            self.history.remark("Changes are still being worked through, so the beginning of the span may change.")
        of_hour = member._replace(since=hour_of(first.time / 1000))
        lately = records.changes_before(self._database, of_hour, first, MAX_CHANGES // share)
        return [*beginning.changes, *(each for each in lately if each.pod)]

    def _workloads_of(self, member: Selection, changes: Iterable[Change]) -> list[Workload]:
        database = self._database
        if member.workload:
            named = reading.workloads(database, member._replace(since=0))
            return [each for each in named if member.scope.has(each.namespace, each.name)]
        owners = {(each.namespace, workload_name(each.workload, each.pod)) for each in changes if each.pod}
        for present in self._writer.presents_of(member.cluster):
            owners |= {(each.namespace, each.workload) for each in live_pods(present, member)}
        names = sorted((member.cluster or "", namespace or "", name) for namespace, name in owners)
        return list(filter(None, (reading.workload_named(database, each) for each in names[:MAX_WORKLOADS])))

    def _add_workload(self, workload: Workload, member: Selection, most: int) -> None:
        self.workloads.append(workload)
        if member.workload:
            self.rollouts += self._meter.rollouts(workload, MAX_ROLLOUTS)
        if self._writer.is_catching_up:
            return  # The changes are ahead of the stays.
        known = self._meter.known(workload)
        since = max(milliseconds(self._axis.since), known.since)
        until = min(milliseconds(self._axis.until), known.until)
        stays = reading.stays_between(self._database, workload.id, since, until, most + 1, member)
        if len(stays) > most:
            first = self._axis.clock.short(stays[most].ended / 1000)
            self.history.remark(f"The pods changed too often to be drawn before {first}. Narrow the span.")
        for stay in stays[:most]:
            seen = stay._replace(began=max(since, stay.began), ended=min(until, stay.ended))
            self._stays.append(PodStay(workload.namespace, seen))

    def timeline(self) -> Timeline:
        """Adds the changes of the pods' nodes, which show when the pods could not be seen."""
        history = self.history
        span = history.selection
        clock = self._axis.clock
        nodes = sorted(history.nodes)
        for node in nodes[:MAX_NODES]:
            of_node = Selection(span.cluster, node=node, since=span.since, until=span.until)
            history.add_newest_first(records.changes_of_nodes(self._database, of_node, MAX_CHANGES_PER_NODE).records)
        if len(nodes) > MAX_NODES:
            history.remark(f"Gaps are shown for {MAX_NODES} of its {len(nodes)} nodes.")
        if self._cut_at:
            history.remark(
                f"There are many changes, so the probes and the sentences begin at {clock.short(self._cut_at)}. "
                "Narrow the span for earlier ones."
            )
        layout = lay_out(history, self._axis, self._stays, self._cut_at)
        history.selection = span._replace(since=self._cut_at or span.since)
        changes = history.changes
        lines = advice(history, clock) + verdict(history, clock) if changes or history.earlier else []
        remarks = [*history.remarks, *self._writer.remarks_on_span(span.since)]
        return Timeline(changes, layout, self.rollouts, lines, remarks)


def about_subject(writer: HistoryWriter, asking: Asking, meter: Meter, axis: Axis) -> dict[str, Any]:
    """The parts that a workload, a pod and a node all have."""
    database = writer.database
    selection = asking.selection
    story = _Story(writer, meter, axis, selection)
    found = story.add(selection)
    pods = [pod for present in writer.presents_of(selection.cluster) for pod in live_pods(present, selection)]
    context: dict[str, Any] = {"row": None, "former_pods": [], "probes": [], "probes_left_out": 0}
    if selection.workload:  # It may have been written in any way that kubectl takes.
        spellings = [*(each.name for each in story.workloads), *(each.workload for each in found.records)]
        selection = selection._replace(workload=next(filter(None, spellings), selection.workload))
        alive = {pod.pod for pod in pods}
        former = names.former_pods_of(database, selection, MAX_PODS)
        context["former_pods"] = [each for each in former if each.pod not in alive]
    if story.workloads and (selection.workload or story.workloads[0].name == f"Pod/{selection.pod}"):
        context |= _about_availability(writer, story.workloads[0], meter, axis)
    if selection.node is None:
        hours = totals.probe_hours(database, selection._replace(since=axis.since))
        changes = [*story.history.earlier, *reversed(found.records)]
        context["probes"], context["probes_left_out"] = charts.probe_charts(hours, changes, axis)
    if asking.is_past:
        context["moment"] = as_of(database, meter, story.workloads, selection)
    timeline = story.timeline()
    if after := from_cursor(asking.filters.cursor, records.Place):
        older = records.changes(database, selection, CHANGES_PER_PAGE, after)
        cursor = to_cursor(older.places[-1]) if older.has_more else None
        timeline = timeline._replace(changes=older.records[::-1], older=cursor)
    elif on_later_pages := {change.id for change in found.records[CHANGES_PER_PAGE:]}:
        listed = [change for change in timeline.changes if change.id not in on_later_pages]
        timeline = timeline._replace(changes=listed, older=to_cursor(found.places[CHANGES_PER_PAGE - 1]))
    return context | {
        "subject": selection,
        "timeline": timeline._replace(older=asking.filters.pinned(timeline.older, writer)),
        "workloads": story.workloads,
        "is_behind": bool(meter.doubts),
        "is_known": bool(pods or story.workloads or found.records or story.history.earlier),
        "summaries": story.history.summaries,
        "pods": heapq.nsmallest(MAX_PODS, pods, key=_worst_pod_first),
        "pod_count": len(pods),
        "ready_count": sum(pod.is_ready and pod.reason != "node" for pod in pods),
        "incidents": incidents.incidents(database, selection, MAX_INCIDENTS),
    }


def _about_availability(writer: HistoryWriter, workload: Workload, meter: Meter, axis: Axis) -> dict[str, Any]:
    database = writer.database
    row = row_of(meter, workload)
    known = meter.known(workload)
    phases = reading.phases_back_from(database, workload.id, min(meter.until, known.until))
    own = Selection(workload.cluster, workload.namespace, workload=workload.name, kinds=("restarted",))
    return {
        "row": row,
        "revisions": meter.availability(workload, row.totals).revisions,
        "replicas": charts.replicas_chart(
            phases, axis, (known.since / 1000, known.until / 1000), meter.thinned_before / 1000
        ),
        "restarts": records.changes(database, own._replace(since=axis.since, until=axis.until), MAX_RESTARTS),
    }


def span_of_incident(incident: Incident) -> tuple[float, float | None]:
    since = max(0, incident.began.timestamp() - AROUND_INCIDENT)
    return since, incident.ended.timestamp() + AROUND_INCIDENT if incident.ended else None


def about_incident(writer: HistoryWriter, incident: Incident, meter: Meter, axis: Axis) -> tuple[Timeline, list[Row]]:
    whole = Selection(incident.cluster, since=axis.since, until=axis.until)
    members = [whole._replace(namespace=each.namespace, workload=each.workload) for each in incident.workloads]
    if incident.scope == "node":
        members = [whole._replace(node=node) for node in incident.nodes]
    story = _Story(writer, meter, axis, whole)
    shown = members[:MAX_MEMBERS]
    for member in shown:
        story.add(member, len(shown))
    if len(members) > len(shown):
        what = "nodes" if incident.scope == "node" else "workloads"
        story.history.remark(f"The timeline has the first {len(shown)} {what}.")
    named = ((incident.cluster, each.namespace, each.workload) for each in incident.workloads[:MAX_MEMBERS])
    workloads = filter(None, (reading.workload_named(writer.database, each) for each in named))
    return story.timeline(), [row_of(meter, each) for each in workloads]


def _worst_pod_first(pod: LivePod) -> tuple[bool, bool, str, str]:
    return pod.reason is None, pod.is_ready, pod.namespace, pod.pod
