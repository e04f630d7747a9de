"""Problems, incidents and findings in plain words, for the terminal and the page alike."""

import json
import shlex

from probewatch.contracts.answers import Finding, Incident, Problem
from probewatch.contracts.api import Basis
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import counted, reason_in_words, some_of
from probewatch.core.problems.cluster import workload_name

LONGEST_MESSAGE = 300


def source_and_time(basis: Basis) -> str:
    return f"from {basis.source} at {basis.time:%Y-%m-%d %H:%M:%S} UTC"


def looked_at(basis: Basis) -> str:
    pods = counted(basis.pods or 0, "pod")
    workloads = counted(basis.workloads or 0, "workload")
    return f"{pods} of {workloads} on {counted(basis.nodes or 0, 'node')}"


def name_of(problem: Problem) -> str:
    return workload_name(problem.workload, next(iter(problem.pods), None))


def how_many(problem: Problem) -> str:
    if problem.may_be_serving:
        return f"{problem.pods_affected} of {problem.pods_total} affected"
    if problem.pods_wanted is None and not problem.pods:
        return f"{problem.pods_ready} ready"
    wanted = problem.pods_wanted
    if not problem.pods:
        return f"{problem.pods_ready} of {wanted} ready"
    down = f"{problem.pods_affected} of {problem.pods_total} down"
    # During a rollout it has more pods than it wants, and after a refusal fewer.
    return down if wanted in (None, problem.pods_total) else f"{down}, {problem.pods_ready} of {wanted} wanted ready"


def age_of(problem: Problem, now: float) -> str:
    return spoken_duration(max(0, now - problem.since.timestamp()))


def silence_of(problem: Problem) -> str:
    return f"silenced until {problem.silenced_until:%Y-%m-%d %H:%M} UTC" if problem.silenced_until else ""


def what_is_wrong(problem: Problem) -> str:
    subject = f"Container {problem.container}" if problem.container else "It"
    if problem.reason == "init_failing":
        subject = f"With {problem.container}, it"
    sentence = f"{subject} {reason_in_words(problem.reason, problem.message)}"
    if problem.reason == "node":
        sentence = f"Not ready: node {', '.join(problem.nodes)}. {problem.message or ''}".strip()
    if len(sentence) > LONGEST_MESSAGE:
        sentence = sentence[:LONGEST_MESSAGE] + "..."
    return sentence


def subject_of(incident: Incident) -> str:
    if incident.scope == "node":
        return some_of(incident.nodes)
    return workloads_of(incident)


def workloads_of(incident: Incident) -> str:
    return some_of([f"{each.namespace}/{each.workload}" for each in incident.workloads], incident.workloads_affected)


def how_long(incident: Incident, now: float) -> str:
    if incident.ended:
        return f"ended after {spoken_duration((incident.ended - incident.began).total_seconds())}"
    return f"for {spoken_duration(max(0, now - incident.began.timestamp()))} so far"


def patch_command(finding: Finding) -> str:
    patch = json.dumps(finding.patch, separators=(",", ":"))
    return shlex.join(["kubectl", "patch", finding.workload.lower(), "-n", finding.namespace, "-p", patch])
