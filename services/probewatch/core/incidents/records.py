"""Keeps an incident's members and evidence, and turns it into `incident.v1`."""

from collections import Counter

from probewatch.contracts.answers import MAX_NAMED, MAX_NAMED_PODS, Incident, WorkloadName
from probewatch.contracts.faults import BY_REASON
from probewatch.contracts.records import digest
from probewatch.contracts.states import RevisionChange
from probewatch.contracts.times import spoken_duration, to_datetime
from probewatch.contracts.wording import change_in_words, rollback_in_words
from probewatch.core.incidents.outages import ROLLOUT_SHOWS_WITHIN, Failing
from probewatch.core.incidents.state import OpenIncident
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.last_change import last_change_of
from probewatch.core.problems.state import WorkloadHealth

MAX_EVIDENCE = 5
RECOVER_TOGETHER = 15.0  # This is a default period, and some.


def add_pods(incident: OpenIncident, failing: list[Failing], *, are_more: bool = False) -> None:
    """Without `are_more`, they may be pods that have been added before."""
    for key, count in Counter(each.workload for each in failing).items():
        before = incident.workloads.get(key, 0)
        incident.workloads[key] = before + count if are_more else max(before, count)
    for each in failing:
        if len(incident.pods) < MAX_NAMED_PODS:
            incident.pods[f"{each.workload.partition('/')[0]}/{each.pod.name}"] = None
        if each.pod.node and len(incident.nodes) < MAX_NAMED:
            incident.nodes[each.pod.node] = None


def add_evidence(incident: OpenIncident, sentence: str) -> None:
    if len(incident.evidence) < MAX_EVIDENCE:
        incident.evidence.append(sentence)


def shared_evidence(incident: OpenIncident, health: ClusterHealth, failure_rate: float) -> list[str]:
    span = spoken_duration(max(1, incident.last_began_at - incident.began_at))
    way = "How they fail is not known."
    if incident.way in BY_REASON:
        way = f"Each {BY_REASON[incident.way].words}."
    elif incident.way:
        way = f"Their probes fail in the same way: {incident.way}."
    if incident.way and incident.unknown_ways:
        way += f" That is presumed for {incident.unknown_ways} of them, whose failures have no message."
    others = [workload for key, workload in health.workloads.items() if workload.pods and key not in incident.workloads]
    return [
        f"{len(incident.workloads)} whole workloads that had been ready, with {sum(incident.workloads.values())} pods, "
        f"began to fail within {span}. {way}",
        f"{sum(each.ready > 0 for each in others)} of the {len(others)} other workloads had a ready pod then.",
        f"Unrelated failures of this kind come here about once in {spoken_duration(1 / failure_rate)}. "
        + ("This may still be chance." if incident.presumed else "So this is very unlikely to be chance."),
        *_rollouts_before(incident, health),
    ]


def _rollouts_before(incident: OpenIncident, health: ClusterHealth) -> list[str]:
    """The latest among its workloads, if that came shortly before."""
    changes = {key: change for key in incident.workloads if (change := _change_of(health, key))}
    key = max(changes, key=lambda each: changes[each].at, default=None)
    if key is None or not 0 <= incident.last_began_at - changes[key].at <= ROLLOUT_SHOWS_WITHIN:
        return []
    latest = last_change_of(health.workloads[key])
    return [f"{key} changed at {change_in_words(latest, incident.began_at)}."] if latest else []


def _change_of(health: ClusterHealth, key: str) -> RevisionChange | None:
    workload = health.workloads.get(key)
    return workload.record.last_change if workload and workload.record else None


def change_evidence(workload: WorkloadHealth, began_at: float) -> list[str]:
    change = last_change_of(workload, began_at)
    if change is None:
        return []
    rollback = [f"Roll back: {rollback_in_words(change)}"] if change.rollback_command else []
    return [f"It last changed at {change_in_words(change, began_at)}.", *rollback]


def weigh_recovery(incident: OpenIncident) -> None:
    """For a shared incident that has ended. Unrelated failures seldom end together too."""
    span = incident.recovered_at - (incident.first_recovered_at or 0)
    if span <= RECOVER_TOGETHER:
        incident.presumed = False
        add_evidence(incident, f"They also recovered within {spoken_duration(max(1, span))}, so it was no chance.")


def next_revision(cluster: str, incident: OpenIncident) -> Incident | None:
    """Returns None if it would say the same as the last one."""
    names = (key.split("/", 1) for key in sorted(incident.workloads)[:MAX_NAMED])
    record = Incident(
        incident_id=incident.id,
        revision=0,
        cluster=cluster,
        scope=incident.scope,
        began=to_datetime(max(0, incident.began_at)),
        ended=None if incident.open_outages else to_datetime(incident.recovered_at),
        workloads=[WorkloadName(namespace=namespace, workload=name) for namespace, name in names],
        workloads_affected=len(incident.workloads),
        nodes=sorted(incident.nodes),
        pods=sorted(incident.pods),
        pods_affected=sum(incident.workloads.values()),
        evidence=incident.evidence,
        presumed=incident.presumed,
    )
    content = digest(record.encode())
    if content == incident.published:
        return None
    incident.published = content
    record.revision = incident.revision = incident.revision + 1
    return record
