"""What pod status claims of a probe, and when that is believed.

Status shows a probe's changes in order, but late, and it can skip some. So the changes that other sources have
announced are counted off against it, and only a claim beyond those is news.
"""

from probewatch.core.node import probe as probe_table
from probewatch.core.node import runs, source_health
from probewatch.core.node.context import ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.probe import Basis, Event
from probewatch.core.node.reconcile.lines import take_line
from probewatch.core.node.reconcile.precedence import STATUS, WAITS, SourceReport, apply_change, must_wait
from probewatch.core.node.state import Claim, ProbeState
from probewatch.core.node.timing import FLICKER, LOG_DELAY, STATUS_LAG, USUAL_VERDICT_DELAY

NEVER_READY_SLACK = 30.0


def new_claim(ref: ProbeRef, claim: Claim | None, *, may_be_inherited: bool) -> None:
    _note_claim(ref, claim, may_be_inherited=may_be_inherited)
    if claim := ref.probe.crosscheck.claim:
        review_claim(ref, claim)


def _note_claim(ref: ProbeRef, claim: Claim | None, *, may_be_inherited: bool) -> None:
    node, _, _, probe = ref
    crosscheck = probe.crosscheck
    before = probe.crosscheck.claim
    if claim and before and claim.passing == before.passing:
        if claim.is_dated and claim.changed.earliest > before.changed.latest and len(ref.pod.containers) == 1:
            crosscheck.claim = claim  # It has changed and changed back, which one report does not show.
        return
    if claim and before and crosscheck.claim_is_ahead and probe.kind == "readiness":
        _adopt_claim(ref, before, Basis(before.changed, STATUS))  # It was waiting for a log that is late.
    crosscheck.claim = claim
    crosscheck.claim_is_ahead = False
    if claim is None or (before is None and not claim.passing):
        return  # Every container begins as not passing.
    if crosscheck.claims_due:
        crosscheck.claims_due -= 1
        return
    flicker = node.sources.status.flicker
    predates_the_restart = ref.container.changed.earliest <= flicker.latest - FLICKER  # That is when it was noticed.
    may_flicker = predates_the_restart and flicker.earliest <= claim.changed.latest <= flicker.latest
    may_be_false = may_flicker or (may_be_inherited and before is None)
    crosscheck.claim_is_ahead = claim.passing != probe.verdict.passes and not may_be_false


def review_claim(ref: ProbeRef, claim: Claim) -> None:
    node, _, _, probe = ref
    crosscheck = probe.crosscheck
    verdict = probe.verdict
    status = node.sources.status
    has_caught_up = node.status_is_current and status.seen_at - STATUS_LAG >= verdict.changed.latest
    if has_caught_up:
        crosscheck.claims_due = 0
    if claim.passing == verdict.passes and verdict.state is not ProbeState.UNKNOWN:
        if has_caught_up:
            _confirm_by_status(ref, claim)
    elif crosscheck.claim_is_ahead or (claim.is_dated and claim.changed.earliest > verdict.changed.latest):
        _review_new_claim(ref, claim)
    elif has_caught_up and claim.passing and claim.changed.latest > status.flicker.latest and _take_old_line(ref):
        return
    elif node.status_is_current and status.seen_at >= _believed_from(ref, claim):
        when = Moment.between(max(verdict.changed.earliest, crosscheck.confirmed_at), status.seen_at, claim.changed.at)
        if not (claim.passing and not verdict.passes and take_line(ref, when)):
            # A status that has not changed at all may be stuck, as when the kubelet cannot write it.
            presumed = verdict.state is ProbeState.RECHECKING or claim.changed.latest < verdict.changed.earliest
            _adopt_claim(ref, claim, Basis(when, STATUS, presumed=presumed))


def _take_old_line(ref: ProbeRef) -> bool:
    """Status has had time to show all that was announced, so its `ready` is of a later pass."""
    if ref.probe.kind != "readiness" or ref.probe.verdict.state is ProbeState.UNKNOWN:
        return False
    return take_line(ref, Moment.between(ref.probe.verdict.changed.earliest, ref.node.sources.status.seen_at))


def _review_new_claim(ref: ProbeRef, claim: Claim) -> None:
    node, pod, _, probe = ref
    when = claim.changed
    crosscheck = probe.crosscheck
    if claim.passing and take_line(ref, Moment.between(when.earliest - LOG_DELAY / 2, when.latest, when.at)):
        return
    log_has_gone_on = node.sources.log.line_at > when.latest + 2 * USUAL_VERDICT_DELAY
    if must_wait(node, SourceReport.NEW_CLAIM, claim.due_at) and not log_has_gone_on:
        return
    if probe.kind == "startup" and not claim.passing:
        return
    # Live counters show a late log better, but they cannot show that a verdict's line was left out.
    is_left_out = log_has_gone_on and claim.is_dated and when.earliest > pod.log_overtaken_at
    if node.log_shows_probes_of(pod) and (is_left_out or not node.sources.counters.live):
        source_health.log_lacks(node, when)
    counted = crosscheck.counted_change
    if not claim.is_dated and counted and counted.passing == claim.passing and counted.when.latest >= when.earliest:
        # The counters may have seen an earlier change of the same kind, so only their lower bound holds for this one.
        is_prompt = when.width <= STATUS_LAG and when.at <= counted.when.latest
        estimate = when.at if is_prompt else counted.when.at
        # One from before watching began was only assumed, and status hides a pass until the container has started.
        is_observed = counted.when.earliest >= pod.covered_from
        earliest = counted.when.earliest if is_observed else 0
        if crosscheck.unproved_change.latest > when.earliest:  # A status that is late may be about that one.
            earliest = min(earliest, crosscheck.unproved_change.earliest)
        when = Moment.between(max(when.earliest, earliest), when.latest, estimate)
    crosscheck.claim_is_ahead = True
    may_have_been_told = when.earliest < pod.covered_from  # That would have been by an earlier agent.
    _adopt_claim(ref, claim, Basis(when, STATUS, presumed=may_have_been_told))


def _adopt_claim(ref: ProbeRef, claim: Claim, basis: Basis) -> None:
    _, pod, _, probe = ref
    # A started container never stops being started, and deletion makes one count as started without a probe.
    is_correction = probe.kind == "startup" and (
        not claim.passing or pod.terminating or probe.verdict.state is ProbeState.CONDEMNED
    )
    if is_correction or probe.verdict.state is ProbeState.UNKNOWN:
        probe_table.forget(ref, basis.when)
        probe_table.apply(ref, Event.FOUND_PASSING if claim.passing else Event.FOUND_WAITING, basis)
        probe.crosscheck.claim_is_ahead = False
        probe.crosscheck.counted_change = None
        return
    later_failures = None
    if claim.passing and probe.run and not probe.verdict.passes and probe.run.began_at > basis.when.latest:
        later_failures = runs.detach_last_failures(ref, probe.run.failures)
    apply_change(ref, claim.passing, basis._replace(presumed=basis.presumed or _may_be_a_repeat(ref, claim)))
    if later_failures:
        runs.attach_as_new_run(ref, later_failures, basis.when)


def _may_be_a_repeat(ref: ProbeRef, claim: Claim) -> bool:
    """If the other source missed some changes, status was counted off against the wrong one, and now shows it too."""
    told = ref.probe.crosscheck.last_due
    if told is None or told.passing != claim.passing:
        return False
    return claim.is_dated and claim.changed.earliest <= told.when.latest


def _believed_from(ref: ProbeRef, claim: Claim) -> float:
    """From when a status that still disagrees is the later word."""
    node, _, container, probe = ref
    verdict = probe.verdict
    spec = probe.spec
    status = node.sources.status
    lag = WAITS[SourceReport.LASTING_CLAIM].for_status
    believed_from = max(max(verdict.changed.latest, claim.changed.latest) + lag, status.flicker.latest)
    if verdict.state is ProbeState.UNKNOWN and probe.kind == "readiness" and claim.passing:
        believed_from = status.flicker.latest
    if spec is None:
        return believed_from
    # While the probe's own results keep confirming the verdict, it is the status that is behind.
    believed_from = max(believed_from, probe.crosscheck.confirmed_at + spec.period + lag)
    if probe.kind == "startup" and container.restart_count:  # From 1.35 `started` can be inherited for one period.
        believed_from = max(believed_from, container.changed.latest + spec.period + spec.timeout + lag)
    if verdict.state is ProbeState.RECHECKING:
        believed_from = max(believed_from, _rechecked_by(ref, claim))
    return believed_from


def _rechecked_by(ref: ProbeRef, claim: Claim) -> float:
    """A restarted kubelet has had time to reach either threshold."""
    spec = ref.probe.spec
    turns = (spec.threshold + spec.success_threshold) * (spec.period + spec.timeout) if spec else FLICKER
    return max(ref.node.sources.status.flicker.latest, claim.changed.latest) + turns


def _confirm_by_status(ref: ProbeRef, claim: Claim) -> None:
    node, _, container, probe = ref
    flicker = node.sources.status.flicker
    may_be_a_first_value = not claim.passing and flicker.earliest <= claim.changed.latest <= flicker.latest
    if not may_be_a_first_value or node.state.now > _rechecked_by(ref, claim):  # A new kubelet begins with "not ready".
        probe_table.confirm(ref)
    if probe.verdict.state is ProbeState.RECHECKING and node.state.now > _rechecked_by(ref, claim):
        probe_table.apply(ref, Event.PASSED, Basis(Moment.exactly(node.state.now), STATUS))
    spec = probe.spec
    startup = container.probes.get("startup")
    is_waiting = probe.kind == "readiness" and probe.verdict.state is ProbeState.WAITING
    if not is_waiting or spec is None or node.sources.has_counted:
        return
    # With status alone, the time that has passed is the only sign of the threshold.
    first_call_at = max(container.changed.at + spec.initial_delay, startup.verdict.changed.at if startup else 0)
    allowed = (spec.threshold + spec.success_threshold) * (spec.period + spec.timeout) + NEVER_READY_SLACK
    if node.state.now > first_call_at + allowed:
        at = first_call_at + spec.threshold * spec.period
        evidence = f"still unready after {allowed:.0f} s of probing; no source counts its failures"
        probe_table.apply(ref, Event.FAILED, Basis(Moment(at, at, at + allowed), evidence))
