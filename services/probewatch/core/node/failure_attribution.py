"""Finds the container of a logged "not ready" or "unhealthy", which names only its pod.

The kubelet also logs these for a container that is new or has stopped. So such a line is a verdict only if a container
has just logged a failure that may have reached its threshold. Those containers are its candidates, and it never waits.
"""

from typing import NamedTuple

from probewatch.contracts.vocabulary import ProbeKind
from probewatch.core.node.attribution import add_past_candidate, lines_of, starts_of
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.runs import longest_call, longest_wait, may_be_of_stopped_instance
from probewatch.core.node.state import Life, Pod, ProbeState
from probewatch.core.node.timing import LONGEST_VERDICT_DELAY, USUAL_VERDICT_DELAY
from probewatch.core.observations import LogLevel

TURN_JITTER = 0.2  # Two calls in their turns are a period apart, to within this many seconds.


class OwnedFailure(NamedTuple):
    ref: ProbeRef
    guessed: bool  # Another container had just failed too.
    presumed: bool  # The line may be no verdict at all.


def find_owner(node: Node, pod: Pod, kind: ProbeKind, at: float) -> OwnedFailure | None:
    refs = list(node.probes_of(pod, kind))
    candidates = [ref for ref in refs if _may_have_earned_failure(ref, at)]
    if not candidates:
        return None
    sure = [ref for ref in candidates if _surely_earned_failure(ref)]
    if sure:  # Verdicts are logged in the order of their failures.
        owner = min(sure, key=lambda ref: ref.probe.logged.result_at)
        return OwnedFailure(owner, guessed=False, presumed=_may_have_been_replaced_unseen(owner))
    if awaiting_its_line(node, pod, kind, at):
        return None
    owner = max(candidates, key=lambda ref: ref.probe.logged.result_at)
    others = [ref for ref in refs if ref.container is not owner.container]
    guessed = len(candidates) > 1
    presumed = any(_may_log_an_initial_value(ref) for ref in others)
    if _may_have_been_replaced_unseen(owner):
        presumed = True  # The line may then be about its own death, or be its replacement's initial value.
    if kind == "readiness" and owner.probe.verdict.state not in (ProbeState.PASSING, ProbeState.UNKNOWN):
        # This would make two changes out of one line, so nothing else may explain it.
        is_new = at - owner.container.changed.latest <= longest_call(owner)
        if guessed or presumed or is_new or _is_first_verdict_of_kubelet(owner):
            for ref in candidates:
                add_past_candidate(ref)
            return None
    return OwnedFailure(owner, guessed, presumed)


def awaiting_its_line(node: Node, pod: Pod, kind: ProbeKind, at: float) -> ProbeRef | None:
    """A probe whose failure has just been announced from its results alone."""
    refs = node.probes_of(pod, kind) if node.log_shows_all_of(pod) else ()
    return next((ref for ref in refs if 0 <= at - ref.probe.logged.foreseen_at <= USUAL_VERDICT_DELAY), None)


def _may_have_been_replaced_unseen(ref: ProbeRef) -> bool:
    node, pod, container, probe = ref
    if pod.view is None:
        return True
    if node.log_shows_all_of(pod):
        return False
    if probe.run and probe.spec and probe.run.failures < probe.spec.threshold:
        return True  # The run's beginning was missed, and so may a kill have been.
    may_have_crashed = probe.kind == "readiness" and not node.status_is_current and not _has_failed_steadily(ref)
    return container.is_condemned or may_have_crashed


def _has_failed_steadily(ref: ProbeRef) -> bool:
    """A run of failures goes on across a crash. That leaves a line that nothing explains, or a call out of turn."""
    run = ref.probe.run
    spec = ref.probe.spec
    if run is None or spec is None or not ref.node.log_shows_probes_of(ref.pod):
        return False
    return abs(run.last_wait - spec.period) <= TURN_JITTER


def _is_first_verdict_of_kubelet(ref: ProbeRef) -> bool:
    """From 1.35 a restarted kubelet logs its first verdict even if that is no change."""
    run = ref.probe.run
    spec = ref.probe.spec
    if run is None or spec is None or ref.probe.verdict.changed.latest > ref.node.sources.kubelet.restarted_at:
        return False
    return run.failures - run.before_restart <= spec.threshold


def is_initial_value(node: Node, pod: Pod, kind: ProbeKind) -> bool:
    """Whether a container that is known to be new or stopped explains a line that is no verdict."""
    if not node.log_shows_all_of(pod):
        return node.sources.log.level is LogLevel.CONTAINERS  # The pod is in doubt already.
    return kind != "readiness" or not all(map(_has_had_its_first_verdict, node.probes_of(pod, kind)))


def _has_had_its_first_verdict(ref: ProbeRef) -> bool:
    """The present kubelet has judged the present instance, and so logs only a change of that."""
    verdict = ref.probe.verdict
    if verdict.state is ProbeState.FAILING:
        restarted_at = ref.node.sources.kubelet.restart_noted_at
        has_passed_since = max(verdict.passed_by, verdict.rechecked_by) > restarted_at
        return has_passed_since or verdict.changed.earliest > restarted_at + 2 * longest_wait(ref)
    run = ref.probe.run
    if verdict.state is ProbeState.NEVER_READY and run and ref.probe.spec:
        return run.streak > ref.probe.spec.threshold  # Its initial value was logged before those calls.
    return verdict.state is ProbeState.PASSING


def _may_have_earned_failure(ref: ProbeRef, at: float) -> bool:
    node, pod, container, probe = ref
    run = probe.run
    spec = probe.spec
    if run is None or run.last_failure.at != probe.logged.result_at or container.changed.at > run.last_failure.at:
        return False
    if container.life is Life.STOPPED:  # Only a replacement that has not been seen could have earned it.
        has_no_replacement = node.log_shows_all_of(pod) and not starts_of(pod, container.name)
        if has_no_replacement or may_be_of_stopped_instance(ref, run):
            return False
    if probe.kind == "readiness" and probe.verdict.state not in (ProbeState.PASSING, ProbeState.UNKNOWN):
        if not _may_have_passed_unnoticed(ref):
            return False
    waited = at - run.last_failure.at
    if spec is None:  # Its threshold is not known, so a run of any length may have reached it.
        return not run.before_restart and waited <= USUAL_VERDICT_DELAY
    if run.failures - run.before_restart < spec.threshold:
        # Only a run whose beginning was missed can be longer than it seems.
        return not run.exact and not run.before_restart and waited <= USUAL_VERDICT_DELAY
    if run.streak == spec.threshold and node.log_shows_all_of(pod) and probe.verdict.changed.width == 0:
        return True
    return waited <= min(LONGEST_VERDICT_DELAY, 0.6 * spec.period)


def _may_have_passed_unnoticed(ref: ProbeRef) -> bool:
    """It may own a pass that has no owner yet, and have failed often enough since."""
    threshold = ref.probe.spec.threshold if ref.probe.spec else 1
    lines = lines_of(ref)
    return any(line.failures_since.get(ref.container.name, 0) >= threshold for line in lines)


def _surely_earned_failure(ref: ProbeRef) -> bool:
    node, pod, container, probe = ref
    if probe.run is None or probe.spec is None or probe.run.streak != probe.spec.threshold:
        return False
    if probe.kind == "readiness" and not probe.verdict.passes:
        return False
    return node.log_shows_all_of(pod) or (node.log_shows_probes_of(pod) and not container.is_condemned)


def _may_log_an_initial_value(ref: ProbeRef) -> bool:
    node, pod, container, probe = ref
    if not node.log_shows_all_of(pod):
        return True
    disturbed_at = max(container.changed.latest, node.sources.kubelet.restart_noted_at)
    if probe.verdict.state is ProbeState.RECHECKING or not container.running:  # A start is logged up to a second late.
        return True
    return node.state.now - disturbed_at <= 2 * longest_wait(ref)
