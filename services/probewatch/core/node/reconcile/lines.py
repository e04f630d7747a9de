"""Acts on a log line once `attribution` has found its container."""

from probewatch.core.node import attribution, containers, runs
from probewatch.core.node import probe as probe_table
from probewatch.core.node.attribution import Owned
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.probe import Basis
from probewatch.core.node.reconcile.precedence import LOG, apply_change
from probewatch.core.node.state import Pod, ProbeState
from probewatch.core.node.timing import STATUS_LAG, USUAL_VERDICT_DELAY


def settle_lines(node: Node, pod: Pod) -> None:
    while owned := attribution.take_next_certain(pod):
        give_line(node, pod, owned, is_sure=pod.view is not None)


def take_line_by_silence(ref: ProbeRef) -> None:
    if attribution.lines_of(ref) and (proof := attribution.silence_that_proves_a_pass(ref)):
        take_line(ref, proof)


def take_line(ref: ProbeRef, proof: Moment) -> bool:
    owned = attribution.take(ref, proof)
    if owned is None:
        return False
    may_have_lost_own_line = not ref.node.log_shows_probes_of(ref.pod) or proof.width > 2 * STATUS_LAG
    may_have_lost_own_line |= attribution.has_line_set_aside(ref, proof)
    if may_have_lost_own_line and len(ref.pod.containers) > 1:
        earliest = min(proof.earliest, owned.when.earliest)
        latest = max(proof.latest, owned.when.latest)
        owned = owned._replace(when=Moment.between(earliest, latest, owned.when.at))
    give_line(ref.node, ref.pod, owned)
    settle_lines(ref.node, ref.pod)
    return True


def give_line(node: Node, pod: Pod, owned: Owned, *, is_sure: bool = True) -> None:
    line = owned.line
    if line.probe is None:
        containers.start_as_logged(node, pod, pod.containers[owned.owner.name], owned.when, line.container_id)
        return
    ref = node.probe(pod, owned.owner.name, line.probe)
    basis = Basis(owned.when, LOG, guessed=not is_sure)
    if ref.probe.verdict.state is ProbeState.UNKNOWN and not ref.probe.verdict.is_first:
        basis = basis._replace(presumed=True)  # This instance's pass may have been announced as the last one's.
    if 0 <= line.logged_at - ref.probe.logged.foreseen_at <= USUAL_VERDICT_DELAY:
        basis = basis._replace(presumed=True)  # It may be of a pass before the failure whose own line has yet to come.
    if line.logged_at - USUAL_VERDICT_DELAY <= ref.probe.verdict.passed_by:
        basis = basis._replace(presumed=True)  # Another source may have shown this very pass first.
    if owned.owner.is_past:
        if not owned.owner.is_silent:
            probe_table.announce_pass_of_stopped_instance(ref, basis)
        return
    later_failures = None
    if not ref.probe.verdict.passes:
        later_failures = runs.detach_last_failures(ref, line.failures_since.get(owned.owner.name, 0))
    apply_change(ref, True, basis)
    if later_failures:
        runs.attach_as_new_run(ref, later_failures, owned.when)
