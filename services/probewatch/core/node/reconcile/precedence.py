"""The table of which source waits for which, and the one path by which a source's word changes a verdict."""

from enum import StrEnum
from typing import NamedTuple

from probewatch.core.node import attribution, containers, runs, source_health
from probewatch.core.node import probe as probe_table
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.probe import Basis, Event
from probewatch.core.node.state import CountedChange, ProbeState
from probewatch.core.node.timing import LOG_DELAY, STATUS_LAG

LOG = "kubelet log"
COUNTERS = "probe counters"
STATUS = "pod status"


class SourceReport(StrEnum):
    LOGGED_VERDICT = "The log has a verdict, and its container is known"
    NEW_CLAIM = "Status shows a change that has not been announced"
    COUNTED_CHANGE = "The counters prove a pass, or a kill"
    VAGUE_COUNTED_CHANGE = "The counters show that a readiness probe passed, but not at what time"
    COUNTED_UNREADY = "The counters prove a readiness failure, which may be a replacement container's"
    LASTING_CLAIM = "Status disagrees, but may be behind"


class Wait(NamedTuple):
    """How long a word waits for each other source, while that one is live."""

    for_log: float = 0
    for_status: float = 0


WAITS = {
    SourceReport.LOGGED_VERDICT: Wait(),
    SourceReport.NEW_CLAIM: Wait(for_log=LOG_DELAY),
    SourceReport.COUNTED_CHANGE: Wait(for_log=LOG_DELAY),
    SourceReport.VAGUE_COUNTED_CHANGE: Wait(for_log=LOG_DELAY, for_status=STATUS_LAG),
    SourceReport.COUNTED_UNREADY: Wait(for_log=LOG_DELAY, for_status=STATUS_LAG),
    SourceReport.LASTING_CLAIM: Wait(for_status=STATUS_LAG),
}


def must_wait(node: Node, word: SourceReport, since: float) -> bool:
    wait = WAITS[word]
    waited = node.state.now - since
    return (node.log_is_live and waited < wait.for_log) or (node.sources.status.live and waited < wait.for_status)


def apply_change(ref: ProbeRef, passing: bool, basis: Basis) -> None:
    """Every change of a verdict that a source shows goes through here."""
    node, pod, container, probe = ref
    event = Event.PASSED
    if not passing:
        event = Event.FAILED if probe.kind == "readiness" else Event.CONDEMNED
    if probe.verdict.state is ProbeState.UNKNOWN and basis.source != LOG and event is not Event.CONDEMNED:
        event = Event.FOUND_PASSING if passing else Event.FOUND_FAILING
    if passing and not probe.verdict.passes:
        basis = basis._replace(when=_allowing_for_an_unseen_pass(ref, basis))
    counted = probe.crosscheck.counted_change
    if counted and counted.passing == passing and not counted.undone and counted.when.latest < basis.when.earliest:
        # The counters have proved it sooner, so the lines that showed it then were lost.
        basis = basis._replace(when=Moment.between(counted.when.earliest, basis.when.latest, basis.when.at))
    if event is Event.FAILED and basis.when.earliest < container.changed.earliest - LOG_DELAY:
        basis = basis._replace(presumed=True)  # Only an earlier instance is known to have passed before it.
    if passing and pod.view and not container.running:
        containers.start_unnamed(node, pod, container, basis.when)
    if not probe_table.apply(ref, event, basis):
        probe.crosscheck.confirmed_at = max(probe.crosscheck.confirmed_at, basis.when.earliest)
        return
    if passing and probe.kind != "liveness" and basis.when.latest < node.sources.kubelet.restarted_at:
        # It was the last kubelet's verdict, so the new one has yet to judge it.
        probe_table.apply(ref, Event.KUBELET_RESTARTED, Basis(Moment.exactly(node.state.now), LOG))
    attribution.retire_candidate(pod, container.name, basis.when, probe.kind)
    crosscheck = probe.crosscheck
    if crosscheck.claim_is_ahead and crosscheck.claim and crosscheck.claim.passing == passing:
        crosscheck.claims_due = 0
    elif basis.source != STATUS:
        crosscheck.claims_due += 1
        crosscheck.last_due = CountedChange(passing, basis.when)
    crosscheck.claim_is_ahead = False
    crosscheck.counted_change = None
    crosscheck.may_have_changed_since = None
    contrary_result_at = probe.counted.failure_at if passing else probe.counted.success_at
    if not node.log_is_live:  # A kubelet's last counts end with it, and may have held such a result.
        contrary_result_at = max(contrary_result_at, node.sources.kubelet.restarted_at)
    if contrary_result_at > basis.when.earliest:
        crosscheck.may_have_changed_since = basis.when.earliest
    if basis.source != LOG:
        pod.log_overtaken_at = max(pod.log_overtaken_at, basis.when.latest)
        if node.log_is_live:
            source_health.doubt_log_about(node, pod)


def _allowing_for_an_unseen_pass(ref: ProbeRef, basis: Basis) -> Moment:
    """It may have passed earlier: in a line that was lost, or so late in the last kubelet that no source showed it."""
    node, _, container, probe = ref
    seen = basis.when
    counted_from = None if node.log_shows_all_of(ref.pod) else probe.crosscheck.may_have_changed_since
    if probe.kind == "readiness" and "startup" in container.probes and container.restart_count:
        if counted_from is not None and counted_from <= container.changed.latest:
            # A replacement can pass at once under an inherited `started`. Status hides that until it has truly started.
            return Moment.between(min(counted_from, seen.earliest), seen.latest, seen.at)
    known_until = ref.known_not_passing_until()
    kubelet_ended = known_until < node.sources.kubelet.restarted_at < seen.at
    if not kubelet_ended:
        known_until = max(probe.run.last_failure.at if probe.run else 0, container.changed.at)
    log_had_a_gap = basis.source == LOG and known_until < node.sources.log.complete_since < seen.at + LOG_DELAY
    if known_until and (kubelet_ended or log_had_a_gap):
        return Moment.between(min(known_until, seen.earliest), seen.latest, seen.at)
    return seen


def announce_if_never_ready(ref: ProbeRef, source: str) -> None:
    run = ref.probe.run
    spec = ref.probe.spec
    is_waiting = ref.probe.kind == "readiness" and ref.probe.verdict.state is ProbeState.WAITING
    if not (is_waiting and run and spec) or run.streak < spec.threshold:
        return
    may_have_passed = attribution.lines_of(ref) or ref.probe.crosscheck.counted_change
    if not (may_have_passed or runs.may_be_of_stopped_instance(ref, run)):
        probe_table.apply(ref, Event.FAILED, Basis(run.last_failure, source))


def resume_after_kill(ref: ProbeRef, result_since: float) -> None:
    """A probe that has condemned its container is not called again, so a later result is the replacement's."""
    verdict = ref.probe.verdict
    if verdict.state is ProbeState.CONDEMNED and result_since >= verdict.changed.latest:
        probe_table.begin_instance(ref, verdict.changed)
