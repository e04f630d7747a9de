"""Applies the kubelet's Events to the ledger.

Events always supply messages, warnings and the causes of kills. They supply counts and runs of failures only where
no agent has better ones, because the kubelet drops Events when a pod has many. No occurrence is counted twice.
"""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from probewatch.contracts.batches import EventReport
from probewatch.contracts.records import digest
from probewatch.contracts.times import hour_of
from probewatch.contracts.vocabulary import ChangeKind
from probewatch.core.failure_classes import classify, count_class
from probewatch.core.ledger import announcements, blockages, hours
from probewatch.core.ledger.context import Ledger, container_and_probe, probe_state
from probewatch.core.ledger.state.hours import EventCounts
from probewatch.core.ledger.state.pods import EventKill, PodState, ProbeState, SeenEvent
from probewatch.core.problems.troubles import shortened

MAX_EVENTS_PER_POD = 256
MAX_KILLS_PER_POD = 8
# The kubelet's spam filter lets one Event of a pod through every 5 minutes, so a problem that lasts shows by then.
QUIET_SECONDS = 1800.0

EventProblem = Literal["warning", "failing", "errored"]


class NewOccurrences(NamedTuple):
    number: int
    since: float  # None of them happened before this.


def receive(ledger: Ledger, pod: PodState, report: EventReport) -> None:
    new = _take_new_occurrences(ledger, pod, report)
    probe = probe_state(pod, report.container, report.probe)
    if report.what == "failed" and report.last >= probe.event_at:
        if report.message != probe.event_message:
            probe.event_message_since = report.first
        probe.event_message = report.message
        probe.event_message_at = report.last
        _give_words_to_failure(ledger, pod, report)
    if new.number:
        pod.event_at = max(pod.event_at, report.last)
        if report.what in ("failed", "errored"):
            _count(ledger, report, new)
        if pod.gone_at is None:
            _announce_news(ledger, pod, probe, report, new.number)
    if report.what in ("liveness_probe", "startup_probe", "hook_failing") and pod.gone_at is None:
        # A kill from before watching began is no news, but it still explains the loop that goes on.
        kill = EventKill(report.last, report.container, report.what, report.message, None)
        blockages.probe_kill(ledger, report.pod_uid, pod, kill)
    elif report.what in ("failed", "errored"):
        blockages.review(ledger, report.pod_uid, pod, report.last)
    probe.event_at = max(probe.event_at, report.last)


def _give_words_to_failure(ledger: Ledger, pod: PodState, report: EventReport) -> None:
    """Pod status can show that a readiness probe fails before an Event says how, as it does in one look."""
    status = pod.status
    failure = status.failure if status and report.probe == "readiness" else None
    if status and failure and not failure.message and failure.container == report.container:
        if not status.ready and report.last >= status.changed_at:
            status.failure = replace(failure, message=shortened(report.message))
            ledger.touch(report.pod_uid)


def _take_new_occurrences(ledger: Ledger, pod: PodState, report: EventReport) -> NewOccurrences:
    """Remembers an Event's count, and returns what it adds to the count that was known."""
    state = ledger.state
    known = pod.event_counts.pop(report.name, None)
    before = known or SeenEvent(0, report.first)
    if known and report.count < known.occurrences and report.first > known.last_at:
        # The kubelet has begun to count the same Event from 1 again.
        before = SeenEvent(0, report.first)
    pod.event_counts[report.name] = SeenEvent(max(before.occurrences, report.count), max(before.last_at, report.last))
    if len(pod.event_counts) > MAX_EVENTS_PER_POD:
        oldest = next(iter(pod.event_counts))
        forget(ledger, [pod.event_counts.pop(oldest)])
    if not known and report.listed and report.last <= state.events_of_gone_pods_until:
        # The API server keeps Events after their pod has gone, so a list shows those of forgotten pods again.
        return NewOccurrences(0, before.last_at)
    if not known and state.events_known_from is not None and report.first < state.events_known_from:
        # Its earlier occurrences may have been counted, so at most the last one is certainly new.
        last_is_new = report.last >= state.events_known_from
        return NewOccurrences(1 if last_is_new else 0, report.last)
    return NewOccurrences(max(0, report.count - before.occurrences), before.last_at)


def forget(ledger: Ledger, forgotten: list[SeenEvent]) -> None:
    """Records that these counts are lost, so that their Events are not counted in full if they come again."""
    for event in forgotten:
        ledger.state.events_known_from = max(ledger.state.events_known_from or 0, event.last_at + 1)


def _agent_counted(ledger: Ledger, time: float) -> bool:
    """Whether an agent has counted a failure at this time, or is alive and will."""
    state = ledger.state
    if state.agent_since is None or not state.agent_counts_failures or time < state.agent_since - 1:
        return False
    return time <= state.agent_watermark or not state.silent


def _count(ledger: Ledger, report: EventReport, new: NewOccurrences) -> None:
    state = ledger.state
    with_agent = state.agent_since is not None and state.agent_counts_failures and report.last >= state.agent_since - 1
    expired = report.last < state.clock - ledger.policy.revise_for
    if with_agent and (report.probe is None or (expired and _agent_counted(ledger, report.last))):
        # They would not land in the row that holds the agent's count of the same failures, and so count twice.
        return
    row = hours.row_at(ledger, report.last, (report.pod_uid, report.container, report.probe))
    counts = row.events = row.events or EventCounts()
    if report.what == "errored":
        counts.errors += new.number
        return
    # An Event dates only its first and last occurrence, so only the last is certainly of this hour.
    spans_hours = new.number > 1 and hour_of(new.since) < hour_of(report.last)
    in_this_hour = 1 if spans_hours else new.number
    carried = 0
    if spans_hours and not with_agent:
        carried = new.number - 1
        counts.counted_since = min(counts.counted_since or new.since, new.since)
    counts.failures += in_this_hour
    counts.carried += carried
    if report.probe:
        count_class(counts.classes, classify(report.message), in_this_hour + carried)


def _announce_news(ledger: Ledger, pod: PodState, probe: ProbeState, report: EventReport, added: int) -> None:
    at = report.first if added == report.count else report.last
    episode_id = digest(ledger.state.cluster, report.pod_uid, report.container, report.probe, at)
    agent_counted = _agent_counted(ledger, report.last)
    match report.what:
        case "warning":
            if probe.warned_at is None and not (agent_counted and probe.in_run):
                probe.warned_at = at
                _announce(ledger, report, "warning", at, episode_id=episode_id)
        case "errored":
            if _is_new_error(pod, probe, report):
                probe.errored_at = at
                ledger.state.awaits_ends = True
                _announce(ledger, report, "errored", at, episode_id=episode_id)
        case "failed":
            if agent_counted or not _is_new_run(pod, probe, report, at):
                return
            if at <= probe.ended_at:
                at = report.last
            if announcements.begin_run(probe, at, episode_id, from_events=True):
                failures = 1 if at < report.last else added
                failure_class = classify(report.message)
                _announce(
                    ledger, report, "failing", at, episode_id=episode_id, failures=failures, failure_class=failure_class
                )
        case "hook_failing":
            pass  # It explains a loop, and a restart has no such cause.
        case kill_cause:
            if probe.in_run and probe.episode_id:
                episode_id = probe.episode_id
            by_probe = report.probe is not None
            kill = EventKill(
                report.last, report.container, kill_cause, report.message, episode_id if by_probe else None
            )
            pod.kills = (*pod.kills, kill)[-MAX_KILLS_PER_POD:]
            if by_probe and not agent_counted:
                # The kubelet kills for a probe only at its failure threshold, so the kill proves the verdict.
                _announce(ledger, report, "failed", report.last, episode_id=episode_id, failures=1)
                announcements.end_run(probe, report.last)
                hours.row_at(ledger, report.last, (report.pod_uid, report.container, report.probe)).changes += added


def _is_new_error(pod: PodState, probe: ProbeState, report: EventReport) -> bool:
    if probe.errored_at is not None or report.last <= probe.errors_ended_at:
        return False
    if report.probe:
        return True
    # An Event that names no probe may be about any probe of the pod.
    return not any(other.errored_at for other in pod.probes.values())


def _is_new_run(pod: PodState, probe: ProbeState, report: EventReport, at: float) -> bool:
    continues_run = probe.in_run and (not probe.from_events or at - probe.event_at < QUIET_SECONDS)
    is_of_ended_run = report.last <= probe.ended_at
    may_be_of_other_probe = report.probe is None and len(pod.probes) > 1
    return not (continues_run or is_of_ended_run or may_be_of_other_probe)


def _announce(ledger: Ledger, report: EventReport, kind: ChangeKind, time: float, **details: object) -> None:
    ledger.announce(
        kind,
        time,
        report.pod_uid,
        container=report.container,
        probe=report.probe,
        message=report.message,
        exact=False,
        evidence=("Event",),
        time_error_seconds=1,
        **details,
    )


def end_quiet_problems(ledger: Ledger, pod_uid: str, pod: PodState) -> None:
    """Ends the problems that only Events showed, once a pod that is known to exist has long had no Event.

    The kubelet writes no Event when a probe passes, so silence is the only sign of recovery.
    """
    state = ledger.state
    quiet_since = max(pod.event_at, state.collector_steady_since)
    if pod.ready is None or state.collector_watermark - quiet_since < QUIET_SECONDS:
        return
    for key, probe in pod.probes.items():
        if probe.warned_at is not None:
            _announce_recovery(ledger, pod_uid, key, probe, "warning", probe.warned_at)
            probe.warned_at = None
        if probe.from_events and (probe.announced or probe.event_at >= probe.began_at):
            if probe.announced:
                _announce_recovery(ledger, pod_uid, key, probe, "failing", probe.began_at)
            announcements.end_run(probe, probe.event_at)
        if probe.errored_at is not None and probe.event_at >= probe.errored_at and not state.agent_counts_failures:
            _announce_recovery(ledger, pod_uid, key, probe, "errored", probe.errored_at)
            probe.errored_at = None


def _announce_recovery(
    ledger: Ledger, pod_uid: str, key: str, probe: ProbeState, cause: EventProblem, since: float
) -> None:
    ledger.announce(
        "recovered",
        probe.event_at + 1,
        pod_uid,
        cause=cause,
        episode_id=probe.episode_id if cause == "failing" else None,
        exact=False,
        duration_seconds=round(max(0, probe.event_at - since), 3),
        evidence=(f"no Event for {QUIET_SECONDS / 60:.0f} minutes",),
        time_error_seconds=300,
        **container_and_probe(key),
    )
