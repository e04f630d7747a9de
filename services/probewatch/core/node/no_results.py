"""Probes that give no result: `errored` ones cannot run, and `stalled` ones are no longer called.

The kubelet ignores an error, so neither changes a verdict.
"""

import math
from typing import Literal

from probewatch.contracts.records import digest
from probewatch.core.node import runs
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Pod, ProbeState
from probewatch.core.node.tallies import accrue, urgent_tally_at
from probewatch.core.pods import ProbeSpec

MISSED_PERIODS = 3
STALL_SLACK = 10.0
ATTEMPTS = 3  # The kubelet tries an erroring probe three times a turn.


def errored(ref: ProbeRef, at: float, message: str) -> None:
    probe = ref.probe
    urgent_tally_at(ref, at).errors += 1
    probe.last_error_at = at
    if probe.errored_at is None:
        accrue(ref, at)
        probe.errored_at = at
        probe.stalled_at = None
        ref.emit("errored", at, message=message, episode_id=_episode(ref, at))


def saw_result(ref: ProbeRef, earliest: float, at: float) -> None:
    """The probe gave a result between these times."""
    probe = ref.probe
    if probe.errored_at is not None and earliest > probe.last_error_at:
        _recover(ref, at, "errored", probe.errored_at)
        probe.errored_at = None
    if probe.stalled_at is not None:
        _recover(ref, at, "stalled", probe.stalled_at)
        probe.stalled_at = None


def review(node: Node, pod: Pod) -> None:
    recently = node.state.now - STALL_SLACK
    for container in pod.containers.values():
        for probe in container.probes.values():
            if probe.kind == "startup" and probe.verdict.state is ProbeState.PASSING:
                _review_finished_startup_probe(ProbeRef(node, pod, container, probe))
            elif probe.counted.success_at < recently and probe.stalled_at is None:
                _review_probe(ProbeRef(node, pod, container, probe))


def _review_finished_startup_probe(ref: ProbeRef) -> None:
    """It is not called again, so no later result will end its failures or its errors. Its pass is that result."""
    probe = ref.probe
    if probe.run and probe.spec and ref.node.status_is_current and (claim := probe.crosscheck.claim):
        last = probe.run.last_failure
        if claim.passing and ref.node.state.now - last.latest > _patience(probe.spec):  # They were counted late.
            runs.end(ref, Moment.between(last.earliest, last.latest + probe.spec.period))
    if probe.errored_at is None and probe.stalled_at is None:
        return
    passed = probe.verdict.changed
    if passed.latest >= probe.last_error_at:
        saw_result(ref, math.inf, max(passed.at, probe.last_error_at, probe.stalled_at or 0))
    elif probe.spec and ref.node.state.now - probe.last_error_at > _patience(probe.spec):
        # A restarted kubelet ran it again, and its errors have stopped.
        saw_result(ref, math.inf, probe.last_error_at + probe.spec.period)


def _patience(spec: ProbeSpec) -> float:
    return MISSED_PERIODS * spec.period + ATTEMPTS * spec.timeout + STALL_SLACK


def _review_probe(ref: ProbeRef) -> None:
    node, _, container, probe = ref
    sources = node.sources
    spec = probe.spec
    if spec is None:
        return
    patience = _patience(spec)
    last_result_at = max(probe.counted.result_at, probe.logged.result_at)
    if node.state.now - last_result_at <= patience or not _should_be_called(ref):
        return
    due_from = max(
        container.changed.latest + spec.initial_delay,
        container.startup_ended_by,
        sources.kubelet.restart_noted_at,
        probe.last_error_at,
    )
    watched = _when_every_result_showed(ref)
    if probe.errored_at is not None:
        if watched is None and sources.log.line_at - due_from > patience:  # Its errors would have been logged.
            saw_result(ref, due_from + spec.period, due_from + spec.period)
    elif watched is not None:
        quiet_since = max(due_from, last_result_at, watched[0])
        if watched[1] - quiet_since > patience:
            accrue(ref, watched[1])
            at = probe.stalled_at = quiet_since + spec.period
            evidence = f"no result for {watched[1] - quiet_since:.0f} s, with a period of {spec.period:.0f} s"
            ref.emit("stalled", at, evidence=(evidence,), episode_id=_episode(ref, at), time_error_seconds=spec.period)


def _when_every_result_showed(ref: ProbeRef) -> tuple[float, float] | None:
    """From when until when a success would have been seen: in the counters, or in a log that shows other probes'."""
    counters = ref.node.sources.counters
    log = ref.node.sources.log
    if counters.live and counters.scraped_at:
        return counters.live_since, counters.scraped_at
    if ref.node.log_shows_successes:
        return max(log.complete_since, log.successes_since), log.success_line_at
    return None


def _should_be_called(ref: ProbeRef) -> bool:
    node, pod, container, probe = ref
    is_known_to_run = node.status_is_current or (node.log_shows_all_of(pod) and pod.known_to_kubelet)
    if not is_known_to_run or not container.running or pod.terminating or container.is_condemned:
        return False
    if probe.kind != "readiness" and probe.crosscheck.may_have_changed_since is not None:
        return False  # It may have condemned the container, which then has its grace period.
    if probe.kind == "startup":
        return probe.verdict.state is ProbeState.WAITING
    # The others wait for the startup probe. It may be running again, for a replacement or a restarted kubelet.
    startup = container.probes.get("startup")
    return startup is None or startup.is_at_rest


def _recover(ref: ProbeRef, at: float, state: Literal["errored", "stalled"], since: float) -> None:
    accrue(ref, at)
    ref.emit("recovered", at, cause=state, duration_seconds=at - since, episode_id=_episode(ref, since))


def _episode(ref: ProbeRef, since: float) -> str:
    node, pod, container, probe = ref
    return digest(node.state.cluster, pod.uid, container.name, probe.kind, "no result", round(since, 3))
