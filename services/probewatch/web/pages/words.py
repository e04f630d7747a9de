"""What the page calls a problem, an incident and a workload's condition."""

import re
from typing import NamedTuple

from probewatch.contracts.answers import Incident, Problem
from probewatch.contracts.faults import BY_REASON
from probewatch.core.availability.phases import Phase, is_job
from probewatch.queries import wording
from probewatch.queries.axis import Axis
from probewatch.queries.lanes import Owner

MOST_NAMES_IN_A_TITLE = 3
_IDENTIFIER = re.compile(rf"(?<![\w/.-])(?:{'|'.join(BY_REASON)}|http_\d\w\w|grpc_\w+)(?![\w/-])")
_SCOPES = {"node": "Node incident", "rollout": "Bad rollout", "shared": "Shared outage", "workload": "Workload down"}
_TONES = {"down": "bad", "degraded": "doubtful", "unknown": "unsure", "up": "good"}
_CONDITIONS = {"unknown": "not seen", "absent": "does not exist", "idle": "wants no pods"}


class Label(NamedTuple):
    text: str
    tone: str


_POD_STATES = {
    "good": Label("Ready", "good"),
    "bad": Label("Unready", "bad"),
    "idle": Label("Starting", "plain"),
    "blind": Label("Not seen", "unsure"),
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def scope(incident: Incident) -> str:
    return _SCOPES.get(incident.scope, incident.scope)


def title(incident: Incident) -> str:
    """A few names say more than their number, and many say less."""
    if incident.scope == "node" and len(incident.nodes) > MOST_NAMES_IN_A_TITLE:
        return counted(len(incident.nodes), "node")
    if incident.scope != "node" and incident.workloads_affected > MOST_NAMES_IN_A_TITLE:
        return counted(incident.workloads_affected, "workload")
    return wording.subject_of(incident)


def evidence(sentence: str) -> str:
    """The sentences of evidence name a reason and a class of failure by their identifiers."""
    return _IDENTIFIER.sub(lambda found: found[0].replace("http_", "HTTP ").replace("_", " "), sentence)


def impact(problem: Problem) -> Label:
    if problem.may_be_serving:
        return Label("Warning", "doubtful")
    if is_job(problem.workload or ""):
        return Label("Not running", "bad" if problem.impact == "major" else "doubtful")
    if problem.impact == "down":
        return Label("Down", "bad")
    if problem.impact == "major":
        return Label("Mostly down", "bad")
    has_all = problem.reason != "node" and problem.pods_ready >= (problem.pods_wanted or problem.pods_total)
    return Label("Unstable" if has_all else "Degraded", "doubtful")


def how_many(problem: Problem) -> str:
    """A pod can have a problem and be ready for the moment, as one is between two crashes."""
    affected = f"{counted(problem.pods_affected, 'pod')} affected"
    if problem.reason == "node":  # Such a pod could not say that it is no longer ready.
        return affected
    wanted = problem.pods_total if problem.pods_wanted is None else problem.pods_wanted
    ready = f"{problem.pods_ready} of {wanted} ready"
    return ready if not problem.pods or problem.pods_affected == wanted - problem.pods_ready else f"{affected}, {ready}"


def condition(phase: Phase, workload: str) -> Label:
    text = _CONDITIONS.get(phase.condition, f"{phase.ready} of {phase.wanted} ready")
    if phase.condition == "idle" and is_job(workload):
        text = f"{phase.ready} running"
    return Label(text, _TONES.get(phase.condition, "plain"))


def pod_at_the_end(owners: list[Owner], axis: Axis) -> Label:
    """A StatefulSet's pods share a name, so there may be several."""
    tones = [each.tone for owner in owners for each in owner.own.stretches if each.until >= axis.until - 0.001]
    return _POD_STATES.get(tones[-1] if tones else "", Label("Not known to be running", "plain"))
