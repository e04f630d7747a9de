"""Settles the words that are waiting: as time passes, when the container stops, and when the kubelet restarts."""

from probewatch.core.node import probe as probe_table
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.evidence.status import may_have_inherited_start
from probewatch.core.node.moments import Moment
from probewatch.core.node.probe import Basis, Event
from probewatch.core.node.reconcile.counters import review_counted_change
from probewatch.core.node.reconcile.lines import take_line, take_line_by_silence
from probewatch.core.node.reconcile.precedence import COUNTERS, LOG, STATUS, apply_change
from probewatch.core.node.reconcile.status import review_claim
from probewatch.core.node.state import ProbeState
from probewatch.core.node.timing import FLICKER, LOG_DELAY, USUAL_VERDICT_DELAY

_NOT_PASSING = (ProbeState.WAITING, ProbeState.NEVER_READY, ProbeState.FAILING)


def review(ref: ProbeRef, *, status_is_waiting: bool = False) -> None:
    crosscheck = ref.probe.crosscheck
    if ref.pod.unattributed:
        take_line_by_silence(ref)
    if crosscheck.claim and ref.container.running and not status_is_waiting:
        review_claim(ref, crosscheck.claim)
    if crosscheck.counted_change:
        review_counted_change(ref, crosscheck.counted_change)


def before_container_stops(ref: ProbeRef, stopped: Moment, *, may_be_a_later_instance: bool) -> None:
    """No better source will speak for this instance any more, so what is waiting is settled now."""
    node, pod, container, probe = ref
    crosscheck = probe.crosscheck
    run = probe.run
    spec = probe.spec
    change = crosscheck.counted_change
    can_kill = probe.kind != "readiness"
    if crosscheck.claim_is_ahead and crosscheck.claim and not can_kill:
        apply_change(ref, crosscheck.claim.passing, Basis(crosscheck.claim.changed, STATUS))
    elif change and can_kill and not change.passing:
        apply_change(ref, False, Basis(change.when, COUNTERS))
    elif change and change.when.latest <= stopped.earliest:
        if not (change.passing and take_line(ref, change.when)):
            presumed = may_be_a_later_instance and not change.passing
            apply_change(ref, change.passing, Basis(change.when, COUNTERS, presumed=presumed))
    elif run is None or spec is None or pod.terminating or run.failures - run.before_restart < spec.threshold:
        return
    elif run.streak == spec.threshold and node.log_shows_all_of(pod) and stopped.width == 0:
        # The verdict's line can come after that of the container's death.
        is_due = probe.verdict.passes or (probe.kind == "startup" and probe.verdict.state is ProbeState.WAITING)
        if is_due and 0 <= stopped.at - probe.logged.result_at <= USUAL_VERDICT_DELAY:
            apply_change(ref, False, Basis(run.last_failure, LOG))
    elif not can_kill:
        return
    elif (since := crosscheck.may_have_changed_since) and not run.exact and since <= stopped.latest:
        # The counters cannot order these failures, but the container's end fits a kill.
        if probe.counted.failure_at >= container.changed.earliest and not _log_has_shown_all_since(node, since):
            when = Moment.between(since, min(probe.counted.failure_at, stopped.latest), run.last_failure.at)
            apply_change(ref, False, Basis(when, COUNTERS, presumed=True))


def _log_has_shown_all_since(node: Node, since: float) -> bool:
    return node.log_is_live and node.sources.log.complete_since < since


def believe_the_last_kubelet(ref: ProbeRef, restarted_at: float) -> None:
    """A claim that was set aside as a restart's flicker is true if it came before the new kubelet started."""
    node, _, container, probe = ref
    claim = probe.crosscheck.claim
    if claim and claim.passing and _has_outlasted_an_inherited_start(ref, restarted_at):
        started = Moment.between(container.changed.earliest, claim.changed.latest)
        apply_change(ref, True, Basis(started, STATUS, presumed=True))
    if claim is None or claim.passing == probe.verdict.passes or probe.crosscheck.claims_due or node.log_is_live:
        return
    if probe.kind != "readiness" or probe.verdict.state is ProbeState.UNKNOWN or not container.running:
        return
    if probe.verdict.state is ProbeState.RECHECKING and not claim.is_dated:
        return  # It may be that kubelet's first value, which shows only once it has run the startup probe again.
    after_the_last_flicker = node.sources.kubelet.restart_noted_at + FLICKER
    set_aside_from = max(node.sources.status.flicker.earliest, after_the_last_flicker, probe.verdict.changed.latest)
    if set_aside_from <= claim.changed.latest < restarted_at - 1:
        apply_change(ref, claim.passing, Basis(claim.changed, STATUS))


def _has_outlasted_an_inherited_start(ref: ProbeRef, at: float) -> bool:
    """It is a startup probe whose pass only status has shown. The next kubelet may run it again, and hide that."""
    _, pod, container, probe = ref
    is_awaited = probe.kind == "startup" and probe.verdict.state is ProbeState.WAITING and not pod.terminating
    reported = pod.view and pod.view.container(container.name)
    return bool(is_awaited and container.running and reported and not may_have_inherited_start(reported, at))


def kubelet_forgot_verdicts(ref: ProbeRef) -> None:
    node, pod, container, probe = ref
    if probe.kind == "liveness":
        return
    run = probe.run
    spec = probe.spec
    if probe.kind == "readiness" and probe.verdict.state is ProbeState.PASSING and node.log_shows_probes_of(pod):
        if run and spec and run.exact and run.streak == spec.threshold:
            # The old kubelet ended between the failure that reached the threshold and the line with its verdict.
            apply_change(ref, False, Basis(run.last_failure, LOG, presumed=not node.log_shows_successes))
    is_awaited = container.running and probe.verdict.state in _NOT_PASSING and node.log_shows_successes
    is_of_this_instance = probe.logged.result_at > max(container.changed.latest, probe.verdict.changed.latest)
    if is_awaited and is_of_this_instance and spec and probe.logged.success_streak >= spec.success_threshold:
        # It ended between the success that reached the threshold and that line.
        apply_change(ref, True, Basis(Moment.exactly(probe.logged.result_at), LOG))
    if container.running:
        probe_table.apply(ref, Event.KUBELET_RESTARTED, Basis(Moment.exactly(node.state.now), LOG))
    if not node.log_is_live and probe.crosscheck.may_have_changed_since is None:
        probe.crosscheck.may_have_changed_since = node.sources.counters.scraped_at  # The last counts are lost.


def awaits_status(ref: ProbeRef) -> bool:
    """Whether some decision depends on status having had its time."""
    claim = ref.probe.crosscheck.claim
    verdict = ref.probe.verdict
    is_disputed = claim is not None and claim.passing != verdict.passes
    is_unsettled = verdict.state is ProbeState.RECHECKING or not verdict.is_sure
    is_overdue = ref.node.state.now - verdict.changed.latest > LOG_DELAY  # Status usually follows within that time.
    return is_unsettled or (is_overdue and (is_disputed or ref.probe.crosscheck.claims_due > 0))
