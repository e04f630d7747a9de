"""What the views of one workload, pod, node or incident show."""

import heapq
from typing import Any, NamedTuple

from probewatch.contracts.answers import Incident
from probewatch.contracts.records import Change
from probewatch.core.selection import Rollout, Selection
from probewatch.history import incidents, names, records, totals
from probewatch.history.writer import HistoryWriter
from probewatch.queries.history import History
from probewatch.queries.page import Chart, chart_of
from probewatch.queries.verdict import advice, verdict
from probewatch.web.answers.pods import LivePod, live_pods
from probewatch.web.pages.hours import hours_charts
from probewatch.web.parameters import from_cursor, to_cursor

MAX_CHANGES = 600
MAX_SUMMARIES = 200
MAX_NODES = 40
MAX_CHANGES_PER_NODE = 10
MAX_PODS = 50
MAX_ROLLOUTS = 50
MAX_INCIDENTS = 5
MAX_MEMBERS = 10
AROUND_INCIDENT = 120.0


class Timeline(NamedTuple):
    changes: list[Change]
    chart: Chart | None
    verdict: list[str]
    advice: list[str]
    remarks: list[str]
    older: str | None  # This is the cursor of the changes before these.


def about_subject(writer: HistoryWriter, selection: Selection, cursor: str | None) -> dict[str, Any]:
    """The parts that a workload, a pod and a node all have."""
    database = writer.database
    after = from_cursor(cursor, records.Place)
    found = records.changes(database, selection, MAX_CHANGES, after)
    pods = [pod for present in writer.presents_of(selection.cluster) for pod in live_pods(present, selection)]
    rollouts = []
    former = []
    if selection.workload:  # It may have been written in any way that kubectl takes.
        spellings = [*(each.workload for each in pods), *(each.workload for each in found.records)]
        selection = selection._replace(workload=next(filter(None, spellings), selection.workload))
        rollouts = names.rollouts_of(database, selection, MAX_ROLLOUTS)
        alive = {pod.pod for pod in pods}
        former = [each for each in names.former_pods_of(database, selection, MAX_PODS) if each.pod not in alive]
    history = History(selection._replace(until=after.time / 1000 + 0.001) if after else selection)
    history.add_newest_first(found.records)
    history.add_newest_first(records.summaries(database, selection, MAX_SUMMARIES).records)
    if found.has_more:
        history.remark(f"This is about the last {MAX_CHANGES} changes of the span. Older ones are linked at the end.")
    return {
        "subject": selection,
        "timeline": _timeline(writer, history, rollouts, found),
        "summaries": history.summaries,
        "hours": hours_charts(totals.probe_hours(database, selection)) if selection.node is None else [],
        "pods": heapq.nsmallest(MAX_PODS, pods, key=_worst_pod_first),
        "pod_count": len(pods),
        "ready_count": sum(pod.is_ready and pod.reason != "node" for pod in pods),
        "former_pods": former,
        "incidents": incidents.incidents(database, selection, MAX_INCIDENTS),
    }


def timeline_of_incident(writer: HistoryWriter, incident: Incident) -> Timeline:
    since = max(0, incident.began.timestamp() - AROUND_INCIDENT)
    until = incident.ended.timestamp() + AROUND_INCIDENT if incident.ended else None
    whole = Selection(incident.cluster, since=since, until=until)
    members = [whole._replace(namespace=each.namespace, workload=each.workload) for each in incident.workloads]
    if incident.scope == "node":
        members = [whole._replace(node=node) for node in incident.nodes]
    history = History(whole)
    shown = members[:MAX_MEMBERS]
    rollouts = []
    for member in shown:
        found = records.changes(writer.database, member, MAX_CHANGES // len(shown))
        history.add_newest_first(found.records)
        if found.has_more:
            history.remark("Only the latest changes are shown here. Each workload's or node's own view has the rest.")
        if member.workload:
            rollouts += names.rollouts_of(writer.database, member, MAX_ROLLOUTS)
    if len(members) > len(shown):
        history.remark(
            f"The timeline has the first {len(shown)} {'nodes' if incident.scope == 'node' else 'workloads'}."
        )
    return _timeline(writer, history, rollouts, None)


def _timeline(
    writer: HistoryWriter, history: History, rollouts: list[Rollout], found: records.Found[Change] | None
) -> Timeline:
    """Adds the changes of the pods' nodes, which show when the pods could not be seen."""
    span = history.selection
    if found and found.has_more:
        span = span._replace(since=found.places[-1].time / 1000)
    for node in sorted(history.nodes)[:MAX_NODES]:
        of_node = Selection(span.cluster, node=node, since=span.since, until=span.until)
        history.add_newest_first(records.changes_of_nodes(writer.database, of_node, MAX_CHANGES_PER_NODE).records)
    if len(history.nodes) > MAX_NODES:
        history.remark(f"Gaps are shown for {MAX_NODES} of its {len(history.nodes)} nodes.")
    changes = list({each.id: each for each in history.changes}.values())
    until = writer.now if span.until is None else min(span.until, writer.now)
    chart = chart_of(changes, until, [each for each in rollouts if (span.since or 0) <= each.time <= until])
    remarks = [*history.remarks, *writer.remarks_on_span(span.since)]
    older = to_cursor(found.places[-1]) if found and found.has_more else None
    return Timeline(changes, chart, verdict(history) if changes else [], advice(history), remarks, older)


def _worst_pod_first(pod: LivePod) -> tuple[bool, bool, str, str]:
    return pod.reason is None, pod.is_ready, pod.namespace, pod.pod
