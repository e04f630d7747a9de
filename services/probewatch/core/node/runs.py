"""Runs of failures: how they begin, grow and end. A run that ends below the threshold is a flake.

Below `--v=3` the kubelet logs no success, so a success between two failures shows only as a longer wait. A slow call
looks the same. Such a wait is kept as a pause until the kubelet's verdict, or the lack of one, shows which it was.
"""

from msgspec.structs import replace

from probewatch.contracts.records import digest
from probewatch.core.failure_classes import MAX_CLASSES, classify
from probewatch.core.node.context import ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Life, Pause, ProbeState, Run
from probewatch.core.node.tallies import accrue, urgent_tally_at
from probewatch.core.node.timing import CALL_SLACK, LONGEST_VERDICT_DELAY

UNKNOWN_PERIOD = 60.0  # This is assumed of a probe whose spec has not been seen.
PAUSE_PERIODS = 1.5


def begin(ref: ProbeRef, at: float, *, exact: bool) -> Run:
    node, pod, container, probe = ref
    accrue(ref, at)
    episode_id = digest(node.state.cluster, pod.uid, container.name, probe.kind, round(at, 3))
    probe.run = Run(episode_id, at, Moment.exactly(at), exact)
    return probe.run


def add_logged_failure(ref: ProbeRef, at: float, message: str) -> None:
    probe = ref.probe
    failure_class = classify(message, probe.spec.is_exec if probe.spec else None)
    _split_if_no_verdict_came(ref, at)
    _look_for_hidden_success(ref, at, failure_class)
    # A run that starts just after a time that nobody saw may have begun within that time.
    is_seen_whole = at - probe.covered_from > longest_wait(ref) or probe.counted.success_at > probe.covered_from
    run = probe.run or begin(ref, at, exact=is_seen_whole)
    run.failures += 1
    run.streak += 1
    run.last_wait = at - run.last_failure.at
    run.last_failure = Moment.exactly(at)
    run.message = message
    run.failure_class = failure_class
    if failure_class == "timeout":
        probe.may_have_timed_out_at = at
    if run.failures == 1:
        ref.emit_with_run("failing", at)
    if failure_class not in run.classes and len(run.classes) < MAX_CLASSES:
        if run.classes:
            ref.emit_with_run("cause_changed", at, evidence=(f"was {run.classes[-1]}",))
        run.classes.append(failure_class)


def add_counted_failures(ref: ProbeRef, failures: int, first: Moment, last: Moment, *, are_in_a_row: bool) -> None:
    """These are failures that only the counters showed, so they have no text."""
    probe = ref.probe
    run = probe.run or begin(ref, first.at, exact=False)
    is_new = run.failures == 0 and not run.crossed
    run.failures += failures
    run.exact = False
    run.last_failure = last
    probe.may_have_timed_out_at = last.at
    run.streak = run.streak + failures if are_in_a_row else 0
    if is_new:
        details = {"time_error_seconds": first.error, "run_began_at": first.earliest}
        ref.emit_with_run("failing", run.began_at, evidence=("probe counters",), **details)


def add_success(ref: ProbeRef, when: Moment) -> None:
    """While the probe is not passing, a success may be below its own threshold, so only `passed` ends that run."""
    probe = ref.probe
    if probe.run is None or probe.run.last_failure.at > when.earliest:
        return
    probe.run.streak = 0
    if probe.verdict.passes or probe.verdict.state is ProbeState.UNKNOWN:
        end(ref, when)


def end(ref: ProbeRef, when: Moment) -> None:
    """A success has come that changes no verdict."""
    probe = ref.probe
    while probe.run and probe.run.pauses:
        _split_at_first_pause(ref, probe.run)
    if run := probe.run:
        when = when.not_before(run.last_failure.at + 0.001)
        if probe.spec and run.failures >= probe.spec.threshold:
            probe.long_run_at = run.last_failure.at
        _report_flake(ref, run, when)
        accrue(ref, when.at)
        probe.run = None


def cut_back_to_threshold(ref: ProbeRef) -> None:
    """The kubelet has judged at this failure, so it counted just enough. Earlier pauses did hide successes."""
    probe = ref.probe
    while probe.spec and probe.run and probe.run.pauses:
        if probe.run.failures - probe.run.pauses[0].failures_before < probe.spec.threshold:
            return
        _split_at_first_pause(ref, probe.run)


def review(ref: ProbeRef) -> None:
    """Ends a run whose next failure is overdue in the log."""
    node, _, container, probe = ref
    if probe.run and node.log_is_live:
        _split_if_no_verdict_came(ref, node.sources.log.line_at)
        if probe.run and container.running and _must_have_succeeded(ref, probe.run, node.sources.log.line_at):
            end(ref, _next_result(ref, probe.run))


def longest_wait(ref: ProbeRef) -> float:
    """A running probe gives its next result within this time."""
    spec = ref.probe.spec
    return spec.period + spec.timeout + CALL_SLACK if spec else UNKNOWN_PERIOD


def longest_call(ref: ProbeRef) -> float:
    return (ref.probe.spec.timeout if ref.probe.spec else UNKNOWN_PERIOD) + CALL_SLACK


def may_be_of_stopped_instance(ref: ProbeRef, run: Run) -> bool:
    """A call that was under way when the container stopped can still fail."""
    container = ref.container
    return container.life is Life.STOPPED and run.last_failure.at <= container.stopped_at + longest_call(ref)


def detach_last_failures(ref: ProbeRef, count: int) -> Run | None:
    """The probe passed before these failures, which was not known when they were logged."""
    run = ref.probe.run
    if run is None or count == 0:
        return None
    later = replace(run, failures=min(count, run.failures), streak=min(count, run.streak), classes=run.classes[-1:])
    run.failures -= later.failures
    if run.failures == 0:
        ref.probe.run = None
    return later


def attach_as_new_run(ref: ProbeRef, later: Run, passed: Moment) -> None:
    period = ref.probe.spec.period if ref.probe.spec else 0
    last = later.last_failure.at
    began = Moment.between(passed.earliest, last, last - (later.failures - 1) * period).not_before(passed.at + 0.001)
    run = begin(ref, began.at, exact=later.exact and passed.width == 0)
    run.failures = 1
    run.message = later.message
    run.failure_class = later.failure_class
    run.classes = later.classes
    ref.emit_with_run("failing", began.at, time_error_seconds=began.error if later.failures > 1 else None)
    run.failures = later.failures
    run.streak = later.streak
    run.last_failure = later.last_failure


def _next_result(ref: ProbeRef, run: Run) -> Moment:
    last = run.last_failure.at
    assert ref.probe.spec is not None
    due = last + ref.probe.spec.period
    return Moment.between(due - ref.probe.spec.timeout, due + ref.probe.spec.timeout, due)


def _must_have_succeeded(ref: ProbeRef, run: Run, now: float) -> bool:
    """Nothing but a success can explain the wait since the run's last failure. Live counters show that better."""
    node, pod, container, probe = ref
    if probe.spec is None or not probe.verdict.passes or probe.kind == "startup" or node.sources.counters.live:
        return False
    if not container.started:  # From 1.35 it can be called under an inherited `started`, and then not for a while.
        return False
    disturbed_at = max(container.changed.latest, probe.last_error_at, node.sources.kubelet.restart_noted_at)
    disturbed_at = max(disturbed_at, container.startup_ended_by)
    if disturbed_at >= run.last_failure.at or probe.stalled_at is not None or pod.terminating:
        return False
    return now - run.last_failure.at > longest_wait(ref) + CALL_SLACK


def _look_for_hidden_success(ref: ProbeRef, at: float, failure_class: str) -> None:
    node, pod, _, probe = ref
    run = probe.run
    spec = probe.spec
    if run is None or spec is None or node.sources.log.success_line_at > run.last_failure.at:
        return  # A log that shows successes hides none.
    # Calls begin a period apart, and one that times out is logged that much later.
    wait = at - run.last_failure.at
    if failure_class == "timeout":
        wait -= spec.timeout
    if run.failure_class == "timeout":
        wait += spec.timeout
    if wait <= PAUSE_PERIODS * spec.period + 0.1:
        return
    is_rechecking = probe.verdict.state is ProbeState.RECHECKING and probe.kind == "readiness"
    if is_rechecking and spec.success_threshold == 1 and node.log_shows_probes_of(pod) and not pod.unattributed:
        return  # A restarted kubelet would have logged a success as its first verdict.
    if _must_have_succeeded(ref, run, at):
        end(ref, _next_result(ref, run))
    elif probe.verdict.passes:
        run.pauses.append(Pause(run.failures, run.last_failure.at + spec.period, at))
        run.streak = 0
    elif spec.success_threshold > 1:  # Otherwise a success would have been logged as a verdict.
        run.streak = 0


def _split_if_no_verdict_came(ref: ProbeRef, now: float) -> None:
    """There were enough failures for a verdict and none came, so they were not in a row."""
    probe = ref.probe
    while probe.spec and (run := probe.run) and run.pauses and run.failures >= probe.spec.threshold:
        if run.before_restart >= probe.spec.threshold:
            return  # The last kubelet may have ended before it could log the verdict.
        if now - run.last_failure.at < min(LONGEST_VERDICT_DELAY, 0.6 * probe.spec.period):
            return
        _split_at_first_pause(ref, run)


def _split_at_first_pause(ref: ProbeRef, old: Run) -> None:
    """That pause did hide a success, so what follows it is a run of its own."""
    pause, *later_pauses = old.pauses
    remaining = old.failures - pause.failures_before
    old.failures = pause.failures_before
    _report_flake(ref, old, Moment.between(2 * pause.success_at - pause.resumed_at, pause.resumed_at, pause.success_at))
    run = begin(ref, pause.resumed_at, exact=old.exact or ref.probe.covered_from < pause.resumed_at)
    run.failures = 1
    run.message = old.message
    run.failure_class = old.failure_class
    run.classes = old.classes[-1:]
    ref.emit_with_run("failing", pause.resumed_at)
    run.failures = remaining
    run.streak = old.streak
    run.last_failure = old.last_failure
    run.pauses = later_pauses
    run.before_restart = max(0, old.before_restart - pause.failures_before)
    for each in later_pauses:
        each.failures_before -= pause.failures_before


def _report_flake(ref: ProbeRef, run: Run, when: Moment) -> None:
    if not run.crossed:
        urgent_tally_at(ref, when.at).flakes += 1
    lasted = when.at - run.began_at
    ref.emit_with_run("recovered", when.at, cause="failing", duration_seconds=lasted, time_error_seconds=when.error)
