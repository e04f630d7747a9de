"""Probes that give no result: they cannot run, or they are no longer called."""

from probewatch.contracts.records import digest
from probewatch.core.node.context import Subject
from probewatch.core.node.state import CONTAINERS
from probewatch.core.node.tallies import accrue, trouble

MISSED_PERIODS = 3
STALL_SLACK = 10.0
ATTEMPTS = 3  # the kubelet tries an erroring probe three times a turn


def errored(subject: Subject, at: float, message: str) -> None:
    probe = subject.probe
    trouble(subject, at).errors += 1
    probe.last_error_at = at
    if probe.errored_at is None:
        accrue(subject, at)
        probe.errored_at, probe.stalled_at = at, None
        subject.emit("errored", at, message=message, episode_id=_episode(subject, at))


def saw_result(subject: Subject, at: float, not_before: float | None = None) -> None:
    """The probe ran at `at`, or at some time from `not_before` on."""
    probe = subject.probe
    earliest = at if not_before is None else not_before
    if probe.errored_at is not None and earliest > probe.last_error_at:
        _recover(subject, at, "errored", probe.errored_at)
        probe.errored_at = None
    if probe.stalled_at is not None:
        _recover(subject, at, "stalled", probe.stalled_at)
        probe.stalled_at = None


def review(subject: Subject) -> None:
    node, pod, container, probe = subject
    sources, spec = node.sources, probe.spec
    known_to_run = node.status_is_current or (sources.log_level == CONTAINERS and not pod.log_is_unclear)
    if not spec or probe.stalled_at is not None or not known_to_run or not _should_run(subject):
        return
    patience = MISSED_PERIODS * spec.period + ATTEMPTS * spec.timeout + STALL_SLACK
    startup = container.probes.get("startup")
    due_from = max(container.changed_at + spec.initial_delay, sources.restart_noted_at, probe.last_error_at)
    due_from = max(due_from, startup.changed_at if startup else 0)
    if sources.counters_live and sources.scraped_at:
        quiet_since = max(due_from, probe.counter.moved_at, sources.counters_live_since)
        if probe.errored_at is None and sources.scraped_at - quiet_since > patience:
            accrue(subject, sources.scraped_at)
            at = probe.stalled_at = quiet_since + spec.period
            evidence = f"no result for {sources.scraped_at - quiet_since:.0f} s, with a period of {spec.period:.0f} s"
            subject.emit(
                "stalled", at, evidence=(evidence,), episode_id=_episode(subject, at), time_error_seconds=spec.period
            )
    elif probe.errored_at is not None and sources.log_line_at - due_from > patience:
        saw_result(subject, due_from + spec.period)


def _should_run(subject: Subject) -> bool:
    _, pod, container, probe = subject
    if (
        not container.running
        or pod.terminating
        or container.doomed
        or not (pod.adopted or subject.node.status_is_current)
    ):
        return False
    return not container.started if probe.kind == "startup" else container.started


def _recover(subject: Subject, at: float, state: str, since: float) -> None:
    accrue(subject, at)
    subject.emit("recovered", at, cause=state, duration_seconds=at - since, episode_id=_episode(subject, since))


def _episode(subject: Subject, since: float) -> str:
    node, pod, container, probe = subject
    return digest(node.state.cluster, pod.uid, container.name, probe.kind, "no result", round(since, 3))
