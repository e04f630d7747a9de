"""What the alerter knows beyond one pod: the incidents, the findings, and which workloads still have a ready pod.

It works them out itself with the correlator's own code, so that no alert waits for another service.
"""

import zlib
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct, msgpack

from probewatch.alerter.problem_table import Problem
from probewatch.alerter.state import IncidentFacts
from probewatch.contracts.records import Change
from probewatch.contracts.states import Update
from probewatch.contracts.wording import some_of
from probewatch.core.advice.advisor import AdviceState, Advisor, Bounds
from probewatch.core.incidents.correlation import Correlation
from probewatch.core.incidents.state import CorrelationState, OpenIncident
from probewatch.core.problems.cluster import workload_key, workload_name
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.problems.workloads import is_excused, leaves_with_its_node

# The alerter needs only the last few lives of the containers that are in trouble now.
ADVICE_BOUNDS = Bounds(workloads=2000, facts_per_container=100)
WORKLOADS_NAMED = 20
NAMED_IN_CHAT = 3
WIDE_SCOPES = ("node", "shared")  # An incident of these can span workloads.


class _State(Struct):
    correlation: CorrelationState
    advice: AdviceState


class ClusterView:
    def __init__(self, saved: bytes) -> None:
        state = _State(CorrelationState(""), AdviceState())
        if saved:
            state = msgpack.decode(zlib.decompress(saved), type=_State)
        state.correlation = state.correlation.without_health()
        self._state = state
        self._correlation = Correlation(state.correlation)
        self.health = self._correlation.health
        self._advisor = Advisor("", self.health, ADVICE_BOUNDS, state.advice)
        self._now = state.correlation.reviewed_at

    def dump(self) -> bytes:
        """It is compressed by itself, so that it and the alerter's other state are never both in memory twice."""
        return zlib.compress(msgpack.encode(_State(self._state.correlation.without_health(), self._state.advice)), 1)

    def add_evidence(self, change: Change) -> None:
        self._advisor.add_change(change)

    def update(self, update: Update) -> None:
        if not update.key.replay:  # A recording's pods are not of this cluster.
            self._correlation.state.cluster = update.key.cluster
            self.health.update(update)

    def advance(self, now: float) -> None:
        self._now = now
        self._correlation.advance(now)

    def incident_of(self, problem: Problem) -> str | None:
        """Only an incident that can span workloads counts. Any other has one alert anyway."""
        incident = self.open_incident_of(problem)
        return incident.id if incident and incident.scope in WIDE_SCOPES else None

    def open_incident_of(self, problem: Problem) -> OpenIncident | None:
        return self._correlation.incident_of(_key_of(problem) if problem.subject.namespace else None, problem.node)

    def open_incident(self, incident_id: str) -> OpenIncident | None:
        return self._correlation.state.incidents.get(incident_id)

    def unseen_since(self, problem: Problem) -> float | None:
        """Since when the problem's end would not have been reported, if that is so."""
        if problem.condition == "node_silent":
            return None  # The silence is itself the problem.
        is_of_the_api_server = problem.condition == "node_not_ready"
        watcher = self.health.watcher_of(None if is_of_the_api_server else problem.node)
        return watcher.unseen_since if watcher else None

    def workload_of(self, problem: Problem) -> WorkloadHealth | None:
        """A workload that only Events have named has no pods, but it has its Namespace's annotations."""
        subject = problem.subject
        if subject.namespace is None:
            return None
        known = self.health.workloads.get(_key_of(problem))
        return known or WorkloadHealth(subject.namespace, workload_name(subject.workload, problem.pod))

    def is_excused(self, problem: Problem) -> bool:
        workload = self.workload_of(problem)
        if workload is None:
            return False
        return is_excused(self.health, workload) or leaves_with_its_node(self.health, workload.name, problem.node)

    def uids_on(self, node: str | None) -> Iterable[str]:
        return self.health.uids_on(node or "")

    def has_ready_pod(self, problem: Problem) -> bool:
        """Whether the workload has one on a node that is ready."""
        return self._has_ready_pod(_key_of(problem))

    def _has_ready_pod(self, key: str) -> bool:
        workload = self.health.workloads.get(key)
        pods = workload.pods.values() if workload and workload.ready else ()
        return any(pod.ready and not self.health.node_trouble(pod.node, "node_not_ready") for pod in pods)

    def annotations_for(self, problem: Problem) -> dict[str, str]:
        if problem.condition == "node_not_ready":
            keys = sorted({key for key, _ in self.health.pods_on(problem.node or "")})
            down = [key for key in keys if not self._has_ready_pod(key)]
            return {
                "workloads": some_of(keys, most=WORKLOADS_NAMED),
                "workloads_down": some_of(down, most=WORKLOADS_NAMED),
            }
        findings = self._advisor.findings(_key_of(problem), self._now)
        container = problem.subject.container
        return {"finding": next((each.summary for each in findings if container in (None, each.container)), "")}


def facts_of(incident: OpenIncident) -> IncidentFacts:
    members = incident.nodes if incident.scope == "node" else incident.workloads
    names = some_of(list(islice(members, NAMED_IN_CHAT)), len(members))
    pods = sum(incident.workloads.values())
    evidence = next(iter(incident.evidence), "")
    return IncidentFacts(incident.id, incident.scope, names, len(incident.workloads), pods, evidence)


def _key_of(problem: Problem) -> str:
    return workload_key(problem.subject.namespace, problem.subject.workload, problem.pod)
