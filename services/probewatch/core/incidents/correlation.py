"""Decides which incident each outage belongs to.

An outage is given to an incident once, and stays there. So each decision waits a little, for the failures that began at
the same time and are still on their way. Nodes are decided first, because a node explains the pods on it.
"""

from collections import defaultdict
from collections.abc import Iterator

from probewatch.contracts.answers import MAX_NAMED, Incident
from probewatch.contracts.records import digest
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.vocabulary import Scope
from probewatch.core.incidents import chance, outages, records
from probewatch.core.incidents.outages import FEWEST_PODS, TOGETHER, Elsewhere, Failing
from probewatch.core.incidents.state import CorrelationState, LoneFailure, NodeOutage, OpenIncident, WorkloadOutage
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.problems.workloads import wanted_of

REVIEW_EVERY = 5.0
SETTLE = 10.0  # This is one default period, in which every other probe is called too.
DOWN_FOR = 60.0  # A workload that has had no ready pod for this long is an incident by itself.
WHOLE = 0.9  # A large workload always has a few pods that are starting, or whose records are late.


class Correlation:
    def __init__(self, state: CorrelationState) -> None:
        self.state = state
        self.health = ClusterHealth(state.health)
        self._touched: dict[str, None] = {}

    def incident_of(self, workload: str | None, node: str | None) -> OpenIncident | None:
        """The incident that a workload's pod on this node belongs to."""
        for outage in (self.state.nodes.get(node or ""), self.state.workloads.get(workload or "")):
            incident = self.state.incidents[outage.incident_id] if outage and outage.incident_id else None
            if incident and (workload is None or workload in incident.workloads):
                return incident
        return None

    def advance(self, now: float) -> list[Incident]:
        """The health must have every state from before `now`. Returns the incidents that have changed."""
        if now < self.state.reviewed_at - TOGETHER:  # The clock has been set back.
            self.state.reviewed_at = now
        if now - self.state.reviewed_at < REVIEW_EVERY:
            return []
        incidents = []
        # A node's incident holds its workloads back for one review, so a long pause is given more than one.
        for at in (now - 2 * REVIEW_EVERY, now - REVIEW_EVERY):
            if at - self.state.reviewed_at >= REVIEW_EVERY:
                incidents += self.review(at)
        return incidents + self.review(now)

    def review(self, now: float) -> list[Incident]:
        state = self.state
        state.reviewed_at = now
        state.watched_since = min(state.watched_since or now, now)
        workloads, nodes = self.health.take_changes(now)
        for key, recovered_at in workloads.items():
            self._follow_workload(key, recovered_at, now)
        undecided = {name: 0.0 for name, outage in state.nodes.items() if outage.incident_id is None}
        if nodes or undecided:
            failing_pods = sum(outage.failing for outage in state.workloads.values())
            elsewhere = Elsewhere(lambda key: state.workloads[key].failing, failing_pods)
            for name, recovered_at in (undecided | nodes).items():
                self._follow_node(name, recovered_at, elsewhere, now)
        self._decide_workloads(now)
        touched = self._touched
        self._touched = {}
        changed = [records.next_revision(state.cluster, state.incidents[each]) for each in touched]
        for incident_id in touched:
            if not state.incidents[incident_id].open_outages:
                del state.incidents[incident_id]
        return [incident for incident in changed if incident]

    def _failing_pods_of(self, key: str, now: float) -> list[Failing]:
        """Those that no node's incident explains."""
        workload = self.health.workloads.get(key)
        pods = workload.pods.values() if workload else ()
        failing = outages.failing_among(self.health, ((key, pod) for pod in pods), now)
        return [each for each in failing if not self._is_explained_by_its_node(each)]

    def _is_explained_by_its_node(self, failing: Failing) -> bool:
        """A pod that fails long after the node's others have, or that was put there later, has a cause of its own."""
        outage = self.state.nodes.get(failing.pod.node or "")
        if outage is None or outage.incident_id is None:
            return False
        is_with_the_others = abs(failing.began_at - outage.began_at) <= 2 * TOGETHER and failing.pod.has_been_ready
        return outage.was_not_ready or is_with_the_others

    def _follow_workload(self, key: str, recovered_at: float, now: float) -> None:
        workload = self.health.workloads.get(key)
        outage = self.state.workloads.get(key)
        failing = self._failing_pods_of(key, now)
        if outage is None:
            if not failing:
                return
            outage = self.state.workloads[key] = WorkloadOutage(failing[0].began_at)
        outage.failing = len(failing)
        outage.recovered_at = max(outage.recovered_at, recovered_at)
        if not (workload and failing):
            # Pods that replace the failing ones are no problem while they start, but nor have they ended the incident.
            is_still_down = workload is not None and not workload.ready and wanted_of(workload) > 0
            if not (outage.incident_id and is_still_down):
                if outage.incident_id is None and not (workload and self._is_on_a_failed_node(workload)):
                    self._count_as_lone(outage, now)
                self._end(self.state.workloads.pop(key), now)
            return
        outage.reason = failing[0].trouble.reason or ""
        outage.way = outage.way or next(filter(None, (each.way for each in failing)), None)
        outage.bad_rollout = outages.bad_rollout(workload, failing)
        had_been_ready = [each for each in failing if each.had_been_well and each.trouble.reason != "node"]
        if len(had_been_ready) < WHOLE * len(workload.pods):
            outage.whole_since = None
        elif outage.whole_since is None:
            outage.was_whole = True
            outage.whole_since = max(each.trouble.since for each in had_been_ready)
            if outage.incident_id is None:  # One of its pods may have been failing for long, for a cause of its own.
                outage.began_at = min(
                    e.began_at for e in had_been_ready if e.trouble.since >= outage.whole_since - TOGETHER
                )
        if outage.incident_id:
            self._add_pods(self.state.incidents[outage.incident_id], failing)

    def _is_on_a_failed_node(self, workload: WorkloadHealth) -> bool:
        return any(pod.node in self.state.nodes for pod in workload.pods.values())

    def _count_as_lone(self, outage: WorkloadOutage, now: float) -> None:
        if outage.was_whole:
            chance.note_lone_failure(self.state, LoneFailure(outage.began_at, outage.way), now)

    def _follow_node(self, name: str, recovered_at: float, elsewhere: Elsewhere, now: float) -> None:
        state = self.state
        outage = self.state.nodes.get(name)
        failing = outages.failing_among(self.health, self.health.pods_on(name), now)
        fault = outages.node_not_ready(self.health, name, failing)
        if outage and outage.incident_id:
            outage.recovered_at = max(outage.recovered_at, recovered_at)
            # It ends when the node's trouble is over, though a pod or two may go on failing for causes of their own.
            outage.was_not_ready |= fault is not None
            explained = list(filter(self._is_explained_by_its_node, failing))
            if fault or (len(explained) >= FEWEST_PODS and not outage.was_not_ready):
                self._add_pods(state.incidents[outage.incident_id], explained)
            else:
                self._end(state.nodes.pop(name), now)
                self._follow_workloads_on(name)
            return
        is_not_ready = fault is not None
        fault = fault or outages.node_fails(self.health, name, self._not_in_an_incident(failing), elsewhere)
        if fault is None:
            state.nodes.pop(name, None)
            return
        outage = state.nodes[name] = outage or NodeOutage(fault.began_at, now)
        outage.was_not_ready = is_not_ready
        # In a storm the records come late and node by node, so the first nodes look as if they failed alone.
        if fault.failing_replicas > outage.failing_replicas:
            outage.failing_replicas = fault.failing_replicas
            outage.spread_at = now
        if now - max(outage.spread_at, min(outage.noticed_at, fault.began_at + TOGETHER)) >= SETTLE:
            near = self._incidents_near("node", outage.began_at)
            incident = next(near, None) or self._open("node", name, outage.began_at)
            self._join(incident, outage)
            if len(incident.nodes) < MAX_NAMED:
                incident.nodes[name] = None
            records.add_evidence(incident, fault.evidence)
            records.add_pods(incident, failing, are_more=True)
            self._follow_workloads_on(name)

    def _not_in_an_incident(self, failing: list[Failing]) -> list[Failing]:
        known = self.state.workloads
        return [each for each in failing if each.workload in known and known[each.workload].incident_id is None]

    def _follow_workloads_on(self, node: str) -> None:
        """They are followed at the next review, which is once however many of their nodes change in this one."""
        for key, _ in self.health.pods_on(node):
            self.health.state.changed_workloads.setdefault(key, 0)

    def _decide_workloads(self, now: float) -> None:
        state = self.state
        held_back = set(self.health.state.changed_workloads)
        for name, node in state.nodes.items():
            if node.incident_id is None:
                held_back.update(key for key, _ in self.health.pods_on(name))
        undecided = {key: each for key, each in state.workloads.items() if not (each.incident_id or key in held_back)}
        self._find_shared({key: each for key, each in undecided.items() if _is_whole(each, now)}, now)
        for key, outage in undecided.items():
            workload = self.health.workloads[key]
            if outage.incident_id:
                continue
            if outage.bad_rollout:
                self._open_alone("rollout", key, outage.bad_rollout, now)
            elif workload.down_since is not None and now - workload.down_since >= DOWN_FOR:
                count = len(workload.pods)
                which = "Its only pod was not" if count == 1 else f"None of its {count} pods was"
                evidence = (
                    f"{which} ready for over {spoken_duration(DOWN_FOR)}. "
                    f"The first reason was {outages.reason_and_way(outage.reason, outage.way)}."
                )
                self._open_alone("workload", key, evidence, now)

    def _open_alone(self, scope: Scope, key: str, evidence: str, now: float) -> None:
        outage = self.state.workloads[key]
        self._count_as_lone(outage, now)
        incident = self._add_workload(self._open(scope, key, outage.began_at), key, now)
        incident.evidence = [evidence, *records.change_evidence(self.health.workloads[key], outage.began_at)]

    def _find_shared(self, whole: dict[str, WorkloadOutage], now: float) -> None:
        by_way: dict[str | None, list[str]] = defaultdict(list)
        for key in sorted(whole, key=lambda key: (whole[key].began_at, key)):
            by_way[whole[key].way].append(key)
        # Those whose way is not known come last, so that they can join any other.
        for way in sorted(by_way, key=lambda way: way is None):
            rate = chance.failure_rate(self.state, len(self.health.workloads), way, now)
            left = self._add_latecomers(by_way[way], way, rate, now)
            while group := chance.least_likely_group([whole[key].began_at for key in left], rate):
                keys = left[group.members]
                del left[group.members]
                if sum(whole[key].failing for key in keys) >= FEWEST_PODS:
                    self._add_group(keys, way, rate, now, is_presumed=group.is_presumed)
                    left = self._add_latecomers(left, way, rate, now)

    def _add_group(self, keys: list[str], way: str | None, rate: chance.Rate, now: float, *, is_presumed: bool) -> None:
        began_at = self.state.workloads[keys[0]].began_at
        incident = next(self._incidents_near("shared", began_at, way), None)
        if incident is None:
            incident = self._open("shared", keys[0], began_at)
            incident.way = way
            incident.presumed = True
        incident.presumed &= is_presumed
        self._add_to_shared(incident, keys, way, rate, now)

    def _add_latecomers(self, keys: list[str], way: str | None, rate: chance.Rate, now: float) -> list[str]:
        """Adds those that began so near an incident that chance is unlikely to have done it. Returns the rest."""
        left = []
        joining = defaultdict[str, list[str]](list)
        for key in keys:
            began_at = self.state.workloads[key].began_at
            for incident in self._incidents_near("shared", began_at, way):
                # A group that may itself be chance must not creep outwards, one stray at a time.
                until = incident.began_at if incident.presumed else incident.last_began_at
                is_among_them = incident.began_at <= began_at <= incident.last_began_at
                distance = 0 if is_among_them else max(incident.began_at - began_at, began_at - until)
                if distance * rate.per_second <= chance.STRAY_ODDS:
                    joining[incident.id].append(key)
                    break
            else:
                left.append(key)
        for incident_id, latecomers in joining.items():
            self._add_to_shared(self.state.incidents[incident_id], latecomers, way, rate, now)
        return left

    def _add_to_shared(
        self, incident: OpenIncident, keys: list[str], way: str | None, rate: chance.Rate, now: float
    ) -> None:
        for key in keys:
            self._add_workload(incident, key, now)
        if way is None:
            incident.unknown_ways += len(keys)
        incident.evidence = records.shared_evidence(incident, self.health, rate.per_second)

    def _incidents_near(self, scope: Scope, began_at: float, way: str | None = None) -> Iterator[OpenIncident]:
        """All of an incident's members begin within one `TOGETHER`, so a run of failures cannot keep it growing."""
        for incident in self.state.incidents.values():
            is_alike = incident.scope == scope and (way is None or incident.way in (None, way))
            span = max(incident.last_began_at, began_at) - min(incident.began_at, began_at)
            if is_alike and incident.open_outages and span <= TOGETHER:
                yield incident

    def _open(self, scope: Scope, first: str, began_at: float) -> OpenIncident:
        incident_id = digest(self.state.cluster, scope, first, round(began_at, 3))
        if incident_id not in self.state.incidents:
            self.state.incidents[incident_id] = OpenIncident(incident_id, scope, began_at, began_at)
        return self.state.incidents[incident_id]

    def _join(self, incident: OpenIncident, outage: WorkloadOutage | NodeOutage) -> None:
        outage.incident_id = incident.id
        incident.open_outages += 1
        incident.began_at = min(incident.began_at, outage.began_at)
        incident.last_began_at = max(incident.last_began_at, outage.began_at)
        self._touched[incident.id] = None

    def _add_workload(self, incident: OpenIncident, key: str, now: float) -> OpenIncident:
        self._join(incident, self.state.workloads[key])
        self._add_pods(incident, self._failing_pods_of(key, now))
        return incident

    def _add_pods(self, incident: OpenIncident, failing: list[Failing]) -> None:
        records.add_pods(incident, failing)
        self._touched[incident.id] = None

    def _end(self, outage: WorkloadOutage | NodeOutage, now: float) -> None:
        if outage.incident_id:
            incident = self.state.incidents[outage.incident_id]
            incident.open_outages -= 1
            recovered_at = outage.recovered_at if outage.recovered_at > outage.began_at else now
            incident.recovered_at = max(incident.recovered_at, recovered_at)
            incident.first_recovered_at = min(incident.first_recovered_at or recovered_at, recovered_at)
            if incident.scope == "shared" and not incident.open_outages:
                records.weigh_recovery(incident)
            self._touched[incident.id] = None


def _is_whole(outage: WorkloadOutage, now: float) -> bool:
    return outage.whole_since is not None and now - outage.whole_since >= SETTLE
