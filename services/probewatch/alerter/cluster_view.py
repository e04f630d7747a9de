"""What the alerter knows beyond one pod: the incidents, the findings, and how each workload stands.

It works them out itself with the correlator's own code, so that no alert waits for another service.
"""

import zlib
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct, msgpack, structs

from probewatch.alerter.problem_table import Problem
from probewatch.alerter.standing import Standing, standing_of, standing_of_node, was_drained
from probewatch.alerter.state import WIDE_SCOPES, IncidentFacts, Subject
from probewatch.alerter.timing import DOWN_WAIT
from probewatch.contracts.faults import WARNINGS
from probewatch.contracts.records import Change
from probewatch.contracts.states import Update, WorkloadRecord
from probewatch.contracts.vocabulary import Impact
from probewatch.contracts.wording import change_in_words, counted, rollback_in_words, some_of
from probewatch.core.advice.advisor import AdviceState, Advisor, Bounds
from probewatch.core.incidents.correlation import Correlation
from probewatch.core.incidents.state import CorrelationState, OpenIncident
from probewatch.core.problems.cluster import workload_name
from probewatch.core.problems.last_change import last_change_of
from probewatch.core.problems.state import WorkloadHealth
from probewatch.core.problems.workloads import leaves_with_its_node, own_troubles, problem_in, wanted_of

# The alerter needs only the last few lives of the containers that are in trouble now.
ADVICE_BOUNDS = Bounds(workloads=2000, facts_per_container=100)
WORKLOADS_NAMED = 20
NAMED_IN_CHAT = 3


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
        self._standings: dict[str, Standing] = {}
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
        return self._correlation.incident_of(problem.subject.workload_key, problem.node)

    def open_incident(self, incident_id: str) -> OpenIncident | None:
        return self._correlation.state.incidents.get(incident_id)

    def unseen_since(self, problem: Problem) -> float | None:
        """Since when the problem's end would not have been reported, if that is so."""
        if problem.condition == "node_silent":
            return None  # The silence is itself the problem.
        is_of_the_api_server = problem.condition == "node_not_ready"
        watcher = self.health.watcher_of(None if is_of_the_api_server else problem.node)
        return watcher.unseen_since if watcher else None

    def note_workload(self, key: str) -> tuple[WorkloadRecord | None, bool]:
        """After a change. Returns its record with all its own troubles, and whether its standing has changed."""
        before = self._standings.pop(key, None)
        workload = self.health.workloads.get(key)
        if workload is None:
            return None, False
        troubles = own_troubles(self.health, workload)
        self._standings[key] = standing = standing_of(self.health, workload, troubles)
        return workload.record and structs.replace(workload.record, troubles=troubles), standing != before

    def standing_of(self, subject: Subject) -> Standing:
        if subject.namespace is None:
            return standing_of_node(self.health, subject.node)
        if known := self._standings.get(subject.workload_key or ""):
            return known
        # A workload that only Events have named has no pods, but it has its Namespace's annotations.
        unknown = WorkloadHealth(subject.namespace, workload_name(subject.workload, subject.pod))
        return standing_of(self.health, unknown)

    def is_excused(self, problem: Problem) -> bool:
        subject = problem.subject
        is_leaving = problem.pod and leaves_with_its_node(self.health, subject.workload or "Pod/", problem.node)
        return bool(is_leaving) or self.standing_of(subject).is_excused

    def impact_of(self, problem: Problem, standing: Standing) -> Impact:
        """A pod that is killed, or that is between two crashes, is not to be counted on though it is ready."""
        is_counted = problem.is_ready and problem.condition not in WARNINGS
        return standing.impact_with_one_less if is_counted else standing.impact

    def urgent_at(self, problem: Problem, standing: Standing) -> float:
        """From then on, the state of its workload makes the problem page whatever its own wait."""
        workload = self.health.workloads.get(problem.subject.workload_key or "")
        if workload is None or standing.impact != "down":
            return standing.overdue_at
        down_since = workload.down_since or problem.trouble.since
        return min(standing.overdue_at, down_since + DOWN_WAIT)

    def has_a_problem(self, workload: WorkloadHealth | None, *, of_a_pod: bool = False) -> bool:
        """One that keeps a pod out of service."""
        if workload is None:
            return False
        troubles = [problem_in(self.health, workload, pod, self._now) for pod in workload.pods.values()]
        if not of_a_pod:
            troubles += [each for each in own_troubles(self.health, workload) if each.due_at <= self._now]
        return any(each and each.kind not in WARNINGS for each in troubles)

    def impact_in_words(self, subject: Subject) -> str:
        if subject.node:
            return "it had been cordoned and drained" if was_drained(self.health, subject.node) else ""
        workload = self.health.workloads.get(subject.workload_key or "")
        wanted = wanted_of(workload) if workload else 0
        return f"{self.health.serving(workload)} of {counted(wanted, 'pod')} ready" if workload and wanted else ""

    def uids_on(self, node: str | None) -> Iterable[str]:
        return self.health.uids_on(node or "")

    def has_ready_pod(self, problem: Problem) -> bool:
        """Whether the workload has one on a node that is ready."""
        return problem.subject.workload_key in self._standings and self.standing_of(problem.subject).impact != "down"

    def _has_ready_pod(self, key: str) -> bool:
        workload = self.health.workloads.get(key)
        return workload is not None and self.health.serving(workload) > 0

    def annotations_for(self, problem: Problem) -> dict[str, str]:
        if problem.condition == "node_not_ready":
            keys = sorted({key for key, _ in self.health.pods_on(problem.node or "")})
            down = [key for key in keys if not self._has_ready_pod(key)]
            return {
                "workloads": some_of(keys, most=WORKLOADS_NAMED),
                "workloads_down": some_of(down, most=WORKLOADS_NAMED),
            }
        key = problem.subject.workload_key or ""
        findings = self._advisor.findings(key, self._now)
        container = problem.subject.container
        texts = {"finding": next((each.summary for each in findings if container in (None, each.container)), "")}
        if change := last_change_of(self.health.workloads.get(key), problem.trouble.since):
            texts["last_change"] = change_in_words(change, problem.trouble.since)
            texts["rollback"] = rollback_in_words(change)
        return texts


def facts_of(incident: OpenIncident) -> IncidentFacts:
    members = incident.nodes if incident.scope == "node" else incident.workloads
    names = some_of(list(islice(members, NAMED_IN_CHAT)), len(members))
    pods = sum(incident.workloads.values())
    evidence = next(iter(incident.evidence), "")
    return IncidentFacts(incident.id, incident.scope, names, len(incident.workloads), pods, evidence, incident.presumed)
