"""What the counters' results mean for a probe. They prove changes, but date them only roughly."""

from msgspec.structs import replace

from probewatch.core.node import attribution
from probewatch.core.node import probe as probe_table
from probewatch.core.node.context import ProbeRef
from probewatch.core.node.evidence.counters import NewResults
from probewatch.core.node.moments import Moment
from probewatch.core.node.probe import Basis
from probewatch.core.node.reconcile.lines import give_line, take_line
from probewatch.core.node.reconcile.precedence import (
    COUNTERS,
    SourceReport,
    announce_if_never_ready,
    apply_change,
    must_wait,
    resume_after_kill,
)
from probewatch.core.node.state import CountedChange, ProbeState
from probewatch.core.node.timing import LOG_DELAY, STATUS_LAG, USUAL_VERDICT_DELAY

VAGUE = 6.0  # The counters' bounds are wider than this only after scrapes have been missed, or results were mixed.


def counted_results(results: NewResults) -> None:
    """Notes what they prove. `review` acts on it, after waiting pod status has had its say."""
    ref = results.ref
    _, pod, _, probe = ref
    resume_after_kill(ref, results.since)
    verdict = probe.verdict
    crosscheck = probe.crosscheck
    can_kill = probe.kind != "readiness"
    if results.passing.reached and pod.unattributed and _are_of_the_stopped_instance(results):
        _take_line_of_stopped_instance(ref, results.passing.reached)
    if can_kill and results.failing.may_be_reached and results.since >= verdict.condemned_at:
        probe.long_run_at = results.until
    passing = not verdict.passes and not (can_kill and not results.successes)
    threshold = results.passing if passing else results.failing
    if threshold.may_be_reached and crosscheck.may_have_changed_since is None:
        is_kill = can_kill and not passing  # It may have ended an instance before the present one.
        not_before = verdict.condemned_at if is_kill else verdict.changed.earliest
        crosscheck.may_have_changed_since = max(results.since, not_before)
    is_later = results.since >= verdict.changed.latest or (can_kill and not passing)
    if threshold.reached and is_later and verdict.state is not ProbeState.CONDEMNED:
        if crosscheck.counted_change is None:
            earliest = crosscheck.may_have_changed_since or results.since
            when = Moment.between(earliest, results.until, threshold.reached.at)
            crosscheck.counted_change = CountedChange(passing, when)
    elif is_later and _ends_as_the_verdict_is(results):
        _confirm_by_counters(results)
    if not ref.node.log_is_live:
        announce_if_never_ready(ref, COUNTERS)


def _ends_as_the_verdict_is(results: NewResults) -> bool:
    probe = results.ref.probe
    if probe.verdict.passes:
        return not results.failures and results.passing.reached is not None
    return probe.kind == "readiness" and not results.successes and results.failing.reached is not None


def _confirm_by_counters(results: NewResults) -> None:
    ref = results.ref
    crosscheck = results.ref.probe.crosscheck
    if change := crosscheck.counted_change:
        if change.undone is None and change.passing != ref.probe.verdict.passes:
            undone = Moment.between(change.when.earliest, results.until, results.since)
            crosscheck.counted_change = replace(change, undone=undone)
        return
    if crosscheck.may_have_changed_since is not None:
        crosscheck.unproved_change = Moment.between(crosscheck.may_have_changed_since, results.since)
    crosscheck.may_have_changed_since = None
    crosscheck.confirmed_at = min(results.until, results.since + LOG_DELAY)
    probe_table.confirm(ref)
    if ref.probe.verdict.state is ProbeState.UNKNOWN:
        apply_change(ref, False, Basis(results.moment_of(0), COUNTERS))
    elif ref.probe.verdict.state is ProbeState.RECHECKING:
        crosscheck.counted_change = CountedChange(True, Moment.between(0, results.until, results.until))


def _are_of_the_stopped_instance(results: NewResults) -> bool:
    """They are from its last moments: after its failures began, and before any replacement's start."""
    node, pod, container, probe = results.ref
    if results.since >= container.stopped_at or not node.log_shows_all_of(pod):
        return False
    if container.running and results.until > container.changed.earliest:
        return False
    return results.since >= probe.run.began_at if probe.run else results.until - results.since <= VAGUE


def _take_line_of_stopped_instance(ref: ProbeRef, proof: Moment) -> None:
    if owned := attribution.take(ref, proof, is_past=True):
        give_line(ref.node, ref.pod, owned)


def review_counted_change(ref: ProbeRef, change: CountedChange) -> None:
    node, _, container, probe = ref
    when = change.when
    crosscheck = probe.crosscheck
    if change.passing and node.log_is_live:
        if node.state.now - when.latest < USUAL_VERDICT_DELAY or take_line(ref, when):
            crosscheck.counted_change = change if probe.verdict.state is not ProbeState.PASSING else None
            return
    word = SourceReport.COUNTED_CHANGE
    if probe.kind == "readiness" and not change.passing:
        word = SourceReport.COUNTED_CHANGE if _status_has_it_unready(ref) else SourceReport.COUNTED_UNREADY
    elif probe.kind == "readiness" and when.width > VAGUE and not probe.verdict.passes:
        word = SourceReport.VAGUE_COUNTED_CHANGE
    if must_wait(node, word, when.latest):
        return
    crosscheck.counted_change = None
    if word is not SourceReport.COUNTED_UNREADY:
        apply_change(ref, change.passing, Basis(when, COUNTERS))
    elif container.is_condemned or not container.running:
        probe_table.forget(ref, when)
    else:
        status_has_shown_all = node.status_is_current and node.sources.status.seen_at >= when.latest + STATUS_LAG - 1
        apply_change(ref, False, Basis(when, COUNTERS, presumed=not status_has_shown_all))
    if probe.verdict.state is ProbeState.CONDEMNED and when.earliest < container.changed.earliest - LOG_DELAY:
        # That kill may have ended an earlier instance, so it says nothing of this one.
        if probe.kind == "liveness":
            probe_table.begin_instance(ref, when)
        else:
            probe_table.forget(ref, Moment.exactly(container.changed.at))
    if change.undone and probe.kind == "readiness":
        apply_change(ref, not change.passing, Basis(change.undone, COUNTERS))


def _status_has_it_unready(ref: ProbeRef) -> bool:
    claim = ref.probe.crosscheck.claim
    crosscheck = ref.probe.crosscheck
    return ref.node.status_is_current and claim is not None and not claim.passing and not crosscheck.claims_due
