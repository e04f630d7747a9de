"""Finds the container of a passing verdict, which the log gives only by pod."""

import math

from probewatch.core.node.context import Node, Subject, remember
from probewatch.core.node.state import CONTAINERS, LoosePass, Pod
from probewatch.core.node.verdicts import LOG, status_lead, succeed

PATIENCE = 30.0


def add(node: Node, pod: Pod, kind: str, at: float) -> None:
    remember(pod.loose_passes, LoosePass(kind, at))
    resolve(node, pod)


def rule_out(subject: Subject, failed_at: float) -> None:
    """A container that passed is next probed a whole period later, so one that fails sooner did not pass."""
    _, pod, container, probe = subject
    for loose in pod.loose_passes:
        if probe.kind == "startup" and probe.resumed and loose.probe == "readiness":
            loose.ruled_out.append(container.name)  # the restarted kubelet has yet to probe its readiness
        if loose.probe != probe.kind or not probe.spec:
            continue
        if failed_at - loose.at < probe.spec.period / 2:
            loose.ruled_out.append(container.name)
        elif probe.run and probe.run.last_at < loose.at and failed_at - probe.run.last_at < 1.1 * probe.spec.period:
            loose.kept_failing.append(container.name)
    resolve(subject.node, pod)


def claim(subject: Subject, not_before: float = 0, before: float = math.inf) -> bool:
    """Another source says that this probe passed. Returns whether a logged verdict fits."""
    pod = subject.pod
    fitting = [loose for loose in pod.loose_passes if not_before <= loose.at < before and _may_own(subject, loose)]
    if not fitting:
        return False
    for loose in fitting:  # that it passed does not say which of them was its own
        loose.time_error = max(loose.time_error, fitting[-1].at - fitting[0].at)
    _assign(subject, fitting[0 if not_before else -1], guessed=pod.has_guessed_pass and len(pod.containers) > 1)
    resolve(subject.node, pod)
    return True


def resolve(node: Node, pod: Pod) -> None:
    for loose in list(pod.loose_passes):
        candidates = [subject for subject in node.subjects(pod, loose.probe) if _may_own(subject, loose)]
        is_plain = len(candidates) == len(pod.loose_passes) == 1 and not pod.has_guessed_pass
        not_failing = [subject for subject in candidates if subject.container.name not in loose.kept_failing]
        if not_failing and all(_went_quiet(subject, loose) for subject in not_failing):
            candidates = not_failing
        verdicts = sum(other.probe == loose.probe for other in pod.loose_passes)
        if 0 < len(candidates) <= verdicts and _no_stranger_passed(node, pod, loose, candidates):
            # Each gets one, in the order in which they were due.
            spread = max(other.at for other in pod.loose_passes) - loose.at if len(candidates) > 1 else None
            is_plain &= node.sources.log_level == CONTAINERS and loose.at - node.sources.restart_noted_at > PATIENCE
            guessed = pod.view is None or not (is_plain or len(list(node.subjects(pod, loose.probe))) == 1)
            pod.has_guessed_pass |= guessed
            _assign(min(candidates, key=_next_probe_at), loose, spread, guessed=guessed)
            for other in pod.loose_passes:
                other.time_error = max(other.time_error, spread or 0)
        elif node.state.now - loose.at > PATIENCE + sum(_longest_wait(subject) for subject in candidates):
            pod.loose_passes.remove(loose)
            pod.has_guessed_pass = True
            pod.log_is_unclear |= any(not subject.probe.passing for subject in candidates)


def _no_stranger_passed(node: Node, pod: Pod, loose: LoosePass, candidates: list[Subject]) -> bool:
    """The verdict may belong to a new container that no source has shown yet."""
    probed = [subject.container for subject in node.subjects(pod, loose.probe)]
    all_known = node.sources.log_level == CONTAINERS and all(container.running is not False for container in probed)
    return len(probed) == 1 or all_known or pod.view is None or all(_went_quiet(each, loose) for each in candidates)


def _assign(subject: Subject, loose: LoosePass, time_error: float | None = None, *, guessed: bool = False) -> None:
    subject.pod.loose_passes.remove(loose)
    time_error = max(time_error or 0, loose.time_error, status_lead(subject, loose.at, passing=True))
    succeed(subject, loose.at, LOG, time_error or None, guessed=guessed)


def _may_own(subject: Subject, loose: LoosePass) -> bool:
    _, _, container, probe = subject
    if probe.kind != loose.probe or container.name in loose.ruled_out or probe.changed_at > loose.at:
        return False
    if container.changed_at > loose.at and len(subject.pod.containers) > 1:
        return False
    could_run = container.running is not False and (probe.kind == "startup" or _startup_may_be_over(subject))
    return could_run and (probe.resumed or not probe.passing)


def _startup_may_be_over(subject: Subject) -> bool:
    startup = subject.container.probes.get("startup")
    undecided = any(loose.probe == "startup" for loose in subject.pod.loose_passes)
    return startup is None or startup.passing is not False or undecided


def _longest_wait(subject: Subject) -> float:
    spec = subject.probe.spec
    return spec.period + spec.timeout + 1 if spec else PATIENCE


def _next_probe_at(subject: Subject) -> float:
    run, spec = subject.probe.run, subject.probe.spec
    return run.last_at + spec.period if run and spec else subject.container.changed_at


def _went_quiet(subject: Subject, loose: LoosePass) -> bool:
    run, probe = subject.probe.run, subject.probe
    waited = subject.node.sources.log_line_at - loose.at > _longest_wait(subject)
    return waited and run is not None and run.last_at < loose.at and probe.errored_at is None
