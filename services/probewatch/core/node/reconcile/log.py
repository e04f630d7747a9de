"""What the log's results and verdicts mean for a probe. A logged verdict stands at once."""

from probewatch.contracts.vocabulary import ProbeKind
from probewatch.core.node import attribution, failure_attribution, runs, source_health
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.probe import Basis
from probewatch.core.node.reconcile.lines import give_line, settle_lines, take_line, take_line_by_silence
from probewatch.core.node.reconcile.precedence import LOG, announce_if_never_ready, apply_change, resume_after_kill
from probewatch.core.node.state import Pod, ProbeState
from probewatch.core.node.timing import USUAL_VERDICT_DELAY


def logged_pass(node: Node, pod: Pod, kind: ProbeKind, at: float) -> None:
    if success := attribution.success_just_logged(node, pod, kind, at):
        ref, succeeded_at = success
        apply_change(ref, True, Basis(Moment.exactly(succeeded_at), LOG))
    elif attribution.add_pass(node, pod, kind, at):
        settle_lines(node, pod)
    else:
        source_health.doubt_log_about(node, pod)


def logged_failure_verdict(node: Node, pod: Pod, kind: ProbeKind, at: float) -> None:
    owner = failure_attribution.find_owner(node, pod, kind, at)
    if owner is None:
        if foreseen := failure_attribution.awaiting_its_line(node, pod, kind, at):
            foreseen.probe.logged.foreseen_at = 0
            return
        for ref in node.probes_of(pod, kind):
            ref.probe.logged.initial_value_at = at
        if not failure_attribution.is_initial_value(node, pod, kind):
            source_health.doubt_log_about(node, pod)
        if not (node.log_shows_all_of(pod) or node.status_is_current):
            # A container may have passed and been replaced unseen, and its replacement then passes too.
            for ref in node.probes_of(pod):
                attribution.add_past_candidate(ref)
        return
    ref = owner.ref
    if kind == "readiness":
        proof = Moment.between(0, at - USUAL_VERDICT_DELAY, 0)
        if ref.probe.verdict.state is not ProbeState.PASSING and (owned := attribution.take(ref, proof)):
            give_line(node, pod, owned)
    runs.cut_back_to_threshold(ref)
    apply_change(ref, False, Basis(_threshold_reached(ref), LOG, owner.guessed, owner.presumed))
    settle_lines(node, pod)


def logged_result(ref: ProbeRef, at: float) -> None:
    """Call it before the result joins the probe's run."""
    node, pod, container, _ = ref
    resume_after_kill(ref, at)
    if pod.unattributed:
        # A call that was under way when the container stopped can still give its result.
        if at - container.changed.latest > runs.longest_call(ref) and not container.running:
            if owned := attribution.take_start(pod, container.name, at):
                give_line(node, pod, owned)
        take_line_by_silence(ref)


def logged_success(ref: ProbeRef, at: float) -> None:
    """A container that turns unready is called again at once, and that can be logged before the verdict."""
    run = ref.probe.run
    spec = ref.probe.spec
    if run and spec and run.streak == spec.threshold and at - run.last_failure.at <= USUAL_VERDICT_DELAY:
        if ref.probe.kind == "readiness" and ref.probe.verdict.state is ProbeState.PASSING and run.exact:
            apply_change(ref, False, Basis(run.last_failure, LOG))
            ref.probe.logged.foreseen_at = run.last_failure.at
    # The success that reaches the threshold is still to get its verdict, so only a later one proves an earlier line.
    if spec and ref.probe.logged.success_streak > spec.success_threshold and not ref.probe.verdict.passes:
        take_line(ref, Moment.between(ref.probe.verdict.changed.earliest, at - 2 * USUAL_VERDICT_DELAY))


def logged_failure(ref: ProbeRef) -> None:
    """Covers the thresholds for which the kubelet logs no verdict, because its own does not change."""
    node, pod, container, probe = ref
    run = probe.run
    spec = probe.spec
    if pod.unattributed:
        attribution.count_failure(ref)
        settle_lines(node, pod)
    if probe.kind != "readiness" or run is None or spec is None or run.streak < spec.threshold:
        return
    if probe.verdict.state is ProbeState.RECHECKING and not container.is_condemned:
        # An unready container gets extra calls, so a success that is too few for a pass may hide between any two.
        presumed = spec.success_threshold > 1 or not (node.log_shows_all_of(pod) or node.status_is_current)
        apply_change(ref, False, Basis(_threshold_reached(ref), LOG, presumed=presumed))
        probe.logged.foreseen_at = run.last_failure.at
    elif not probe.verdict.passes:
        # After a guess, or a pass that may be its own, successes may lie between these failures.
        if probe.verdict.is_sure and not attribution.lines_of(ref):
            probe.crosscheck.confirmed_at = run.last_failure.at
        announce_if_never_ready(ref, LOG)


def _threshold_reached(ref: ProbeRef) -> Moment:
    """That is at the last failure, unless the run is longer than the threshold."""
    run = ref.probe.run
    spec = ref.probe.spec
    assert run is not None
    surplus = run.failures - spec.threshold if spec else 0
    if spec and run.before_restart < spec.threshold:
        surplus -= run.before_restart
    if surplus <= 0 or (ref.probe.verdict.state is not ProbeState.RECHECKING and spec and run.streak <= spec.threshold):
        return run.last_failure
    return Moment.between(run.began_at, run.last_failure.latest, run.last_failure.at)
