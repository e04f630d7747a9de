"""Holds a restart for a short while, in case an Event gives its cause.

Pod status says that a container restarted, and only the kubelet's Killing Event says why. The two come by different
routes, in either order. A restart is announced once, when its cause is known or its wait is over.
"""

from probewatch.contracts.batches import Transition
from probewatch.core.ledger import hours
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.node import WaitingRestart
from probewatch.core.ledger.state.pods import EventKill

MAX_WAITING = 1000
LONGEST_BACK_OFF = 330.0  # The kubelet's CrashLoopBackOff delays the start after a kill by up to 5 minutes.


def receive(ledger: Ledger, transition: Transition) -> None:
    assert transition.pod_uid is not None
    restarts = hours.hour_at(ledger, transition.time, transition.pod_uid).restarts
    key = (transition.pod_uid, transition.container or "")
    restarts[key] = restarts.get(key, 0) + 1
    if status := ledger.state.pods[transition.pod_uid].status:  # Its state need not wait for the cause.
        status.restarted_at = max(status.restarted_at, ledger.when(transition.time).at)
        ledger.touch(transition.pod_uid)
    if not _try_to_announce(ledger, transition, out_of_time=not transition.wants_evidence):
        deadline = ledger.state.clock + ledger.policy.evidence_wait
        ledger.state.waiting_restarts.append(WaitingRestart(deadline, transition.encode()))


def release(ledger: Ledger, *, everything: bool = False) -> None:
    """Announces the waiting restarts whose cause has come or whose time is up."""
    state = ledger.state
    waiting = state.waiting_restarts
    state.waiting_restarts = []
    for restart in waiting:
        out_of_time = everything or restart.deadline <= state.clock or len(waiting) > MAX_WAITING
        if not _try_to_announce(ledger, Transition.model_validate_json(restart.encoded), out_of_time=out_of_time):
            state.waiting_restarts.append(restart)


def _try_to_announce(ledger: Ledger, transition: Transition, *, out_of_time: bool) -> bool:
    kill = _take_kill(ledger, transition)
    if kill and (transition.wants_evidence or transition.presumed):
        ledger.pass_on(
            transition,
            cause=kill.cause,
            presumed=False,
            probe=kill.cause.removesuffix("_probe") if kill.episode_id else None,
            episode_id=kill.episode_id,
            evidence=(f"Event: {kill.evidence}", *(line for line in transition.evidence if line.startswith("exit"))),
        )
        return True
    if out_of_time:
        ledger.pass_on(transition)
        return True
    return False


def _take_kill(ledger: Ledger, transition: Transition) -> EventKill | None:
    """A kill explains one restart: that of the container which was running when it came."""
    pod = ledger.state.pods.get(transition.pod_uid or "")
    if pod is None:
        return None
    earliest = transition.time - (transition.duration_seconds or 0) - LONGEST_BACK_OFF
    for kill in reversed(pod.kills):
        if kill.container in (None, transition.container) and earliest <= kill.at <= transition.time + 1:
            pod.kills = tuple(
                other for other in pod.kills if other.container != transition.container or other.at > kill.at
            )
            return kill
    return None
