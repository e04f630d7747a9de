"""Runs of failures: how they begin, grow and end."""

from probewatch.contracts.records import digest
from probewatch.core.failure_classes import MAX_CLASSES, classify, count_class
from probewatch.core.node.context import Subject
from probewatch.core.node.state import Run
from probewatch.core.node.tallies import accrue, trouble


def new_run(subject: Subject, at: float, *, exact: bool) -> Run:
    node, pod, container, probe = subject
    accrue(subject, at)
    episode_id = digest(node.state.cluster, pod.uid, container.name, probe.kind, round(at, 3))
    probe.run = Run(episode_id, at, at, exact)
    return probe.run


def add_logged_failure(subject: Subject, at: float, message: str) -> Run:
    probe = subject.probe
    failure_class = classify(message, probe.spec.is_exec if probe.spec else None)
    # A run that starts right after a span that nobody saw may have begun inside it.
    longest_wait = probe.spec.period + probe.spec.timeout + 1 if probe.spec else 60
    seen_whole = at - probe.covered_from > longest_wait or probe.counter.succeeded_at > probe.covered_from
    run = probe.run or new_run(subject, at, exact=seen_whole)
    run.failures += 1
    run.streak += 1
    run.last_at, run.time_error, run.message, run.failure_class = at, 0, message, failure_class
    found = trouble(subject, at)
    found.failures += 1
    count_class(found.classes, failure_class, 1)
    if run.failures == 1:
        subject.emit_run("failing", at)
    if failure_class not in run.classes and len(run.classes) < MAX_CLASSES:
        if run.classes:
            subject.emit_run("cause_changed", at, evidence=(f"was {run.classes[-1]}",))
        run.classes.append(failure_class)
    return run


def end_run(subject: Subject, at: float, time_error: float | None = None) -> None:
    """A success came that changed no verdict."""
    probe = subject.probe
    while probe.run and probe.run.pauses:
        split_run(subject)
    if run := probe.run:
        at = max(at, run.last_at + 0.001)
        if probe.spec and run.failures >= probe.spec.threshold:
            probe.long_run_at = run.last_at
        _report_flake(subject, run, at, time_error)
        accrue(subject, at)
        probe.run = None


def split_run(subject: Subject) -> None:
    """The first pause did hide a success, so what follows it is a run of its own."""
    old = subject.probe.run
    assert old is not None
    pause, *later = old.pauses
    remaining, old.failures = old.failures - pause.failures_before, pause.failures_before
    _report_flake(subject, old, pause.success_at, pause.resumed_at - pause.success_at)
    run = new_run(subject, pause.resumed_at, exact=True)
    run.failures, run.message, run.failure_class, run.classes = 1, old.message, old.failure_class, old.classes[-1:]
    subject.emit_run("failing", pause.resumed_at)
    run.failures, run.streak, run.last_at, run.pauses = remaining, old.streak, old.last_at, later
    run.before_restart = max(0, old.before_restart - pause.failures_before)
    for each in later:
        each.failures_before -= pause.failures_before


def _report_flake(subject: Subject, run: Run, at: float, time_error: float | None) -> None:
    trouble(subject, at).flakes += not run.crossed
    subject.emit_run(
        "recovered", at, cause="failing", duration_seconds=at - run.began_at, time_error_seconds=time_error
    )
