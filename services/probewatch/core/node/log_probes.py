"""What the log's lines about probes mean. It has every failure and verdict, and no success."""

from probewatch.core.node import health, passes
from probewatch.core.node.context import Node, Subject
from probewatch.core.node.runs import add_logged_failure, end_run, split_run
from probewatch.core.node.state import Pause, Pod, Run
from probewatch.core.node.tallies import spoil
from probewatch.core.node.verdicts import LOG, check_never_ready, fail, status_lead

VERDICT_DELAY = 2.0  # the longest usual wait between a failure and the verdict that it causes
TIGHT_VERDICT_DELAY = 0.25  # used where the count cannot vouch for a verdict


def failed(subject: Subject, at: float, message: str) -> None:
    probe = subject.probe
    if at <= probe.counter.credited_until:  # the counters stood in for the log, and may have had this one
        spoil(subject, at)
        return
    probe.counter.log_lead += 1
    probe.counter.logged_at = at
    passes.rule_out(subject, at)
    if probe.run:
        _split_unjudged(subject, at)
        _look_for_hidden_success(subject, at)
    health.saw_result(subject, at)
    run = add_logged_failure(subject, at, message)
    check_never_ready(subject, at)
    # A restarted kubelet starts from "not ready", so it has no change of verdict to log.
    if probe.kind == "readiness" and probe.resumed and probe.passing and _reached_threshold(subject, run):
        if not subject.container.doomed:  # or these are the next container's first results
            fail(subject, at, LOG)


def negative_verdict(node: Node, pod: Pod, kind: str, at: float) -> None:
    """It is a verdict only if a container has just earned it; otherwise it is an initial value."""
    subjects = [s for s in node.subjects(pod, kind) if s.probe.run and s.container.running is not False]
    earned = [s for s in subjects if (kind != "readiness" or s.probe.passing is not False) and _earned(s, at)]
    if earned:
        subject = max(earned, key=lambda subject: _deserving(subject, at))
        _split_before_last_streak(subject)
        assert subject.probe.run is not None
        waited = at - subject.probe.run.last_at + subject.probe.run.time_error
        time_error = max(status_lead(subject, at, passing=False), waited if waited > VERDICT_DELAY else 0)
        fail(subject, at, LOG, time_error or None)
        return
    for subject in subjects:  # it may have passed and failed again before the pass found its owner
        run = subject.probe.run
        just_failed = kind == "readiness" and run is not None and at - run.last_at <= TIGHT_VERDICT_DELAY
        if run and just_failed and _reached_threshold(subject, run) and passes.claim(subject, before=run.last_at):
            fail(subject, at, LOG)
            return


def review(subject: Subject) -> None:
    """Ends a run whose next failure is overdue. Readable counters do that better."""
    node, _, container, probe = subject
    _split_unjudged(subject, node.state.now)
    run, spec = probe.run, probe.spec
    if not run or not spec or node.sources.counters_live or not _success_is_silent(subject):
        return
    overdue = node.sources.log_line_at - run.last_at > spec.period + spec.timeout + 2
    if overdue and container.running and _undisturbed(subject, run):
        end_run(subject, run.last_at + spec.period, spec.timeout)


def _success_is_silent(subject: Subject) -> bool:
    probe = subject.probe
    return probe.kind == "liveness" or (probe.kind == "readiness" and bool(probe.passing))


def _undisturbed(subject: Subject, run: Run) -> bool:
    """Nothing but a success can explain a wait since the run's last failure."""
    node, pod, container, probe = subject
    disturbed_at = max(container.changed_at, probe.last_error_at, node.sources.restart_noted_at)
    return disturbed_at < run.last_at and probe.stalled_at is None and not pod.terminating


def _look_for_hidden_success(subject: Subject, at: float) -> None:
    probe = subject.probe
    run, spec = probe.run, probe.spec
    if not run or not spec or at - run.last_at <= 1.5 * spec.period + 0.1:
        return
    if not _success_is_silent(subject):
        if spec.success_threshold > 1:
            run.streak = 0
    elif _undisturbed(subject, run) and at - run.last_at > spec.period + spec.timeout + 2:
        end_run(subject, run.last_at + spec.period, spec.timeout)
    else:  # or the probe was slow to fail: the kubelet's verdict, or its silence, will tell
        run.pauses.append(Pause(run.failures, run.last_at + spec.period, at))
        run.streak = 0


def _split_unjudged(subject: Subject, now: float) -> None:
    """Enough failures and no verdict: they were not consecutive."""
    probe = subject.probe
    while (run := probe.run) and run.pauses and probe.spec and run.failures >= probe.spec.threshold:
        if now - run.last_at < min(VERDICT_DELAY, probe.spec.period * 0.9):
            return
        split_run(subject)


def _split_before_last_streak(subject: Subject) -> None:
    probe = subject.probe
    while (run := probe.run) and run.pauses and probe.spec:
        if run.failures - run.pauses[0].failures_before < probe.spec.threshold:
            return
        split_run(subject)


def _reached_threshold(subject: Subject, run: Run) -> bool:
    return subject.probe.spec is not None and run.streak >= subject.probe.spec.threshold


def _deserving(subject: Subject, at: float) -> tuple[bool, float]:
    """Verdicts come in the order of the failures that surely earned them; failing those, the latest is likeliest."""
    run = subject.probe.run
    assert run is not None
    is_sure = _reached_threshold(subject, run) and at - run.last_at <= TIGHT_VERDICT_DELAY
    may_be_replaced = subject.container.doomed  # the next container's failures earn no verdict
    return (True, -run.last_at) if is_sure and not may_be_replaced else (False, run.last_at)


def _earned(subject: Subject, at: float) -> bool:
    run, spec = subject.probe.run, subject.probe.spec
    assert run is not None
    if _reached_threshold(subject, run):
        return subject.container.changed_at < run.last_at
    if subject.probe.resumed and subject.probe.kind == "readiness":
        return False
    if spec and run.failures - run.before_restart >= spec.threshold:
        return at - run.last_at <= VERDICT_DELAY and subject.container.changed_at < run.last_at
    return not (spec and (run.exact or run.before_restart)) and at - run.last_at <= TIGHT_VERDICT_DELAY
