"""Puts an assessment's answers about a scope into replies, each with what it rests on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from probewatch.contracts.answers import Finding, Incident, Problem
from probewatch.contracts.api import Basis, Reply
from probewatch.contracts.times import to_datetime
from probewatch.contracts.wording import counted
from probewatch.core.assessment import Assessment
from probewatch.core.problems.remarks import Remark, remark_on, remarks_in_words
from probewatch.core.selection import Scope
from probewatch.embedded.look import UNMEASURED, is_from_one_look
from probewatch.queries.wording import name_of

if TYPE_CHECKING:
    from probewatch.core.advice.advisor import Doubt

STILL_STARTING = "still starting."
DROPPED_EVIDENCE = "There was more history than is kept, so the oldest was left out. Narrow it with -n."


def problems_reply(assessment: Assessment, scope: Scope) -> Reply[Problem]:
    health = assessment.health
    scope = scope.within(health)
    problems = [each for each in assessment.problems() if scope.has(each.namespace, name_of(each))]
    remarks = {key: remark_on(health, each, assessment.now) for key, each in scope.workloads_of(health).items()}
    basis = basis_of_problems(assessment, scope, remarks)
    return Reply[Problem](items=problems, basis=unsure_if_empty(basis, scope))


def incidents_reply(assessment: Assessment, scope: Scope, since: float) -> Reply[Incident]:
    scope = scope.within(assessment.health)
    incidents = [each for each in assessment.incidents(since) if scope.has_incident(each)]
    basis = basis_of(assessment, assessment.reasons_to_be_unsure())
    if not incidents and scope.in_words and not scope.workloads_of(assessment.health):
        basis.unsure.append(none_found(scope))
    return Reply[Incident](items=incidents, basis=basis)


def findings_reply(assessment: Assessment, scope: Scope) -> Reply[Finding]:
    scope = scope.within(assessment.health)
    findings = [each for each in assessment.findings() if scope.has(each.namespace, each.workload)]
    basis = basis_of_findings(assessment, scope, assessment.advisor.state.workloads)
    basis.doubts = [in_words(each) for each in assessment.doubts() if scope.has(each.namespace, each.workload)]
    if assessment.advisor.has_dropped_evidence:
        basis.limits.append(DROPPED_EVIDENCE)
    return Reply[Finding](items=findings, basis=unsure_if_empty(basis, scope))


def basis_of(assessment: Assessment, unsure: list[str]) -> Basis:
    return Basis(source=assessment.source, time=to_datetime(assessment.now), unsure=unsure, limits=[*assessment.limits])


def basis_of_problems(assessment: Assessment, scope: Scope, remarks: Mapping[str, Remark]) -> Basis:
    """`remarks` are by the keys of workloads. It may lack those of which there is nothing to say."""
    basis = basis_of(assessment, assessment.reasons_to_be_unsure())
    health = assessment.health
    workloads = scope.within(health).workloads_of(health)
    if scope == Scope():
        basis.pods = health.pod_count
        basis.nodes = health.node_count
    else:
        pods = [pod for workload in workloads.values() for pod in workload.pods.values()]
        basis.pods = len(pods)
        basis.nodes = len({pod.node for pod in pods if pod.node})
    basis.workloads = len(workloads)
    own = {key: remark for key, remark in remarks.items() if key in workloads}
    basis.limits += remarks_in_words(health, own)
    if starting := sum(remark.starting for remark in own.values()):
        basis.limits.insert(0, f"{counted(starting, 'pod')} {'is' if starting == 1 else 'are'} {STILL_STARTING}")
    return basis


def basis_of_findings(assessment: Assessment, scope: Scope, troubled: Iterable[str]) -> Basis:
    """`troubled` has the keys of the workloads that there is evidence about. Some may have no pod left."""
    basis = basis_of(assessment, assessment.faults)
    scope = scope.within(assessment.health)
    existing = scope.workloads_of(assessment.health)
    basis.workloads = len(existing) + sum(key not in existing for key in scope.keys_among(troubled))
    basis.limits += assessment.limits_of_advice
    sources = Counter(node.source for name, node in assessment.health.nodes.items() if name and node.source)
    if sources["collector"] and not is_from_one_look(assessment):
        basis.limits.append(f"No agent reports from {counted(sources['collector'], 'node')}. There, {UNMEASURED}")
    if sources["agent"]:
        basis.limits.append("Latency comes with each hour's summary, so a finding about it can be an hour late.")
    return basis


def unsure_if_empty(basis: Basis, scope: Scope) -> Basis:
    """A mistyped name must not look like a healthy cluster."""
    if not (basis.workloads or basis.unsure):
        basis.unsure.append(none_found(scope))
    return basis


def none_found(scope: Scope) -> str:
    of_labels = " Only the labels in the `labels` setting are known." if scope.labels else ""
    return f"No pod was found{scope.in_words}. Check the names, and --cluster or --context.{of_labels}"


def in_words(doubt: "Doubt") -> str:
    return f"{doubt.namespace}/{doubt.workload}: {doubt.sentence}"
