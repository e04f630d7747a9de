"""Decides which of a probe's transitions become changes.

Every verdict (`failed`, `never_ready`, `passed`) is announced. A run of failures is announced as `failing` only
if it is the probe's first in that hour, and `recovered` follows only a `failing` that was announced. So a probe
that fails now and then gives two changes an hour at most, and the hour's summary has the rest.
"""

from typing import Any

from probewatch.contracts.batches import Transition
from probewatch.contracts.times import hour_of
from probewatch.core.failure_classes import classify
from probewatch.core.ledger import hours, no_results
from probewatch.core.ledger.context import Ledger, container_and_probe, probe_state
from probewatch.core.ledger.state.pods import PodState, ProbeState

EVENT_LEAD = 15.0


def receive(ledger: Ledger, pod: PodState, transition: Transition) -> None:
    probe = probe_state(pod, transition.container, transition.probe)
    time = transition.time
    match transition.kind, transition.cause:
        case "failing", _:
            if begin_run(probe, time, transition.episode_id):
                _pass_on_with_event_message(ledger, probe, transition)
        case (("failed" | "never_ready" | "passed"), _):
            _receive_verdict(ledger, probe, transition)
        case "recovered", "failing":
            if probe.announced:
                ledger.pass_on(transition, episode_id=probe.episode_id)
            end_run(probe, time)
        case ("errored" | "stalled", _) | ("recovered", "errored" | "stalled"):
            no_results.receive(ledger, probe, transition)
        case _:
            ledger.pass_on(transition)


def begin_run(probe: ProbeState, time: float, episode_id: str | None, *, from_events: bool = False) -> bool:
    """Begins a run of failures. Returns whether to announce it, which is so for the first of each hour."""
    if probe.in_run and probe.from_events and not from_events:
        # The agent reports a run that an Event has already shown.
        probe.from_events = False
        return False
    is_first_of_hour = probe.announced_hour != hour_of(time)
    probe.in_run = True
    # A run that was announced and whose end was lost is taken to go on, so that this one's end closes it.
    if is_first_of_hour or not probe.announced:
        probe.episode_id = episode_id
    probe.began_at = time
    probe.from_events = from_events
    probe.announced |= is_first_of_hour
    probe.announced_hour = hour_of(time)
    probe.warned_at = None
    return is_first_of_hour


def end_run(probe: ProbeState, time: float) -> None:
    probe.in_run = probe.announced = probe.from_events = False
    probe.ended_at = time


def _receive_verdict(ledger: Ledger, probe: ProbeState, transition: Transition) -> None:
    time = transition.time
    kind = transition.kind
    _pass_on_with_event_message(ledger, probe, transition)
    # The kubelet kills a container whose startup or liveness probe has failed, which ends the run.
    # It keeps calling a readiness probe that has failed, so that run lasts until a pass.
    if kind == "passed" or transition.probe != "readiness":
        end_run(probe, time)
    else:
        probe.in_run = True
        probe.announced = False
    if transition.routine or kind == "never_ready" or transition.pod_uid is None:
        return
    hours.row_at(ledger, time, (transition.pod_uid, transition.container, transition.probe)).changes += 1
    if transition.probe == "readiness":
        _detect_flapping(ledger, probe, transition)


def _pass_on_with_event_message(ledger: Ledger, probe: ProbeState, transition: Transition) -> None:
    """The kubelet's counters and pod status have no failure message, so it is taken from an Event."""
    from_event: dict[str, Any] = {}
    if transition.message is None and probe.event_message is not None and _event_is_of_this_run(probe, transition):
        from_event = {"message": probe.event_message, "failure_class": classify(probe.event_message)}
    if probe.in_run and probe.from_events:
        from_event["episode_id"] = probe.episode_id
    ledger.pass_on(transition, **from_event)


def _event_is_of_this_run(probe: ProbeState, transition: Transition) -> bool:
    """Another run may have failed in another way, so its message would mislead.

    An Event's time is rounded down to the second, so each comparison allows for one second.
    """
    if transition.kind == "passed":
        return False
    began_at = transition.run_began_at
    if began_at is None:  # An agent of 0.1.0 does not say, and only its `failing` shows when the run began.
        if not probe.in_run or probe.from_events:
            return False
        began_at = probe.began_at
    is_after_last_run = probe.event_message_at > probe.ended_at - 1 or probe.ended_at > transition.time
    # The Event is rewritten as the failures go on, and that can overtake a transition that waited for a moment.
    is_in_time = probe.event_message_since <= transition.time + 1
    is_in_time &= probe.event_message_at <= transition.time + EVENT_LEAD
    return is_after_last_run and is_in_time and began_at - 1 < probe.event_message_at


def _detect_flapping(ledger: Ledger, probe: ProbeState, transition: Transition) -> None:
    policy = ledger.policy
    time = transition.time
    settle(ledger, transition.pod_uid, f"{transition.container}/readiness", probe, time)
    recent = [at for at in probe.flips[-policy.flap_changes :] if time - at <= policy.flap_seconds]
    probe.flips = (*recent, time)
    if probe.flapping_since is None and len(probe.flips) >= policy.flap_changes:
        probe.flapping_since = time
        evidence = f"{len(probe.flips)} changes in {time - probe.flips[0]:.0f} s"
        ledger.pass_on(transition, kind="flapping", evidence=(evidence,), failures=None, duration_seconds=None)


def forget_flips(pod: PodState, container: str | None) -> None:
    """A container that restarts passes its readiness probe anew each time. That is a loop, and not flapping."""
    probe = pod.probes.get(f"{container}/readiness")
    if probe and probe.flapping_since is None:
        probe.flips = ()


def settle(ledger: Ledger, pod_uid: str | None, key: str, probe: ProbeState, known_until: float) -> None:
    """Announces `settled` if a flapping probe is known to have kept its readiness for `flap_seconds`."""
    if probe.flapping_since is None or known_until - probe.flips[-1] <= ledger.policy.flap_seconds:
        return
    at = probe.flips[-1] + ledger.policy.flap_seconds
    flapped_for = round(at - probe.flapping_since, 3)
    ledger.announce("settled", at, pod_uid, duration_seconds=flapped_for, **container_and_probe(key))
    probe.flapping_since = None
    probe.flips = ()
