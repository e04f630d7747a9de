"""The one fold from changes to how a pod or a node is. The ledger runs it, and everyone else reads the result.

A trouble is never changed in place, because the readers in the same process hold it too. One that has ended stays for
a while, so that a reader who looks only now and then still learns of a kill.

There is one rule for lateness: a report cannot undo what happened after its sender last looked.
"""

import re
from typing import NamedTuple

from msgspec.structs import replace

from probewatch.contracts.faults import BY_CONDITION, KILLS
from probewatch.contracts.records import Change
from probewatch.contracts.states import Failure, PodStatus, Trouble
from probewatch.contracts.text import MESSAGE_LIMIT
from probewatch.contracts.times import HOUR, LATEST_TIME
from probewatch.contracts.wording import describe
from probewatch.core.problems import conditions
from probewatch.core.problems.blockage import FIRST_MINUTE

MAX_TROUBLES = 32
ENDED_LIFE = HOUR
ROUNDING = 1.0  # Pod status has whole seconds.
LONGEST_WARM_UP = 600.0
RETRY_TIME = 30.0  # The kubelet tries a failed step of a start again within about 15 s.
Troubles = tuple[Trouble, ...]

_READINESS_KINDS = frozenset({"found_ready", "found_unready", "pod_ready", "pod_unready"})
# Only these show that a pod exists now. An Event can outlive its pod, and a restart is announced late.
_SHOW_A_POD = _READINESS_KINDS | {"blocked", "never_ready", "failing", "failed"}
_REASON_OF_CAUSE: dict[str | None, str] = {
    "readiness_probe": "readiness_probe",
    "readiness_gate": "readiness_gate",
    "node_controller": "node",
}
# The kubelet had yet to load a Secret or a ConfigMap, or it was pulling too many images at once.
_KUBELET_WAS_BUSY = re.compile(r"failed to sync \w+ cache|pull QPS exceeded")
_FAILURES_GO_ON = ("unready", "never_ready", "flapping")  # No change counts their failures until the probe passes.


class When(NamedTuple):
    """The times of a change, all by Kafka's clock."""

    at: float
    known_until: float  # Its sender had seen this far.
    learnt_at: float

    def is_before(self, time: float) -> bool:
        """A time in the future is from a clock that has been set back since, and holds nothing up."""
        return self.known_until + ROUNDING < time <= self.learnt_at + ROUNDING


def apply(status: PodStatus | None, change: Change, when: When) -> PodStatus | None:
    """Returns the pod's status, or None while there is nothing to say. The pod must not have departed."""
    shows_the_pod = change.kind in _SHOW_A_POD and not _is_only_an_event(change)
    if status is None and not (shows_the_pod or conditions.begins(change)):
        return None
    if status is None or (status.ready is None and shows_the_pod):
        since = conditions.began_at(change, when.at)
        known = status.troubles if status else ()
        status = PodStatus(
            ready=False if shows_the_pod else None, changed_at=since, first_seen_at=since, troubles=known
        )
    elif change.kind in _READINESS_KINDS and when.is_before(status.changed_at):
        return status
    status.probed |= bool(change.probed) or change.probe == "readiness"
    if change.kind in _READINESS_KINDS:
        _follow_readiness(status, change, when)
    if change.kind == "restarted":
        status.restarted_at = max(status.restarted_at, when.at)
    _follow_failures(status, change, when)
    _end_troubles_of_pod(status, change, when)
    if trouble := _trouble_begun_by(change, when):
        _add_to_pod(status, trouble, change, when)
    return status


def apply_to_node(troubles: Troubles, change: Change, when: When) -> Troubles:
    troubles = _end(troubles, change, when)
    trouble = _trouble_begun_by(change, when)
    return _with(troubles, trouble, change, when) if trouble else troubles


def restate(
    status: PodStatus | None, found: Change, when: When, *, is_ready: bool, failing_container: str | None
) -> PodStatus | None:
    """Takes in how a sender finds a pod, which puts right whatever was lost on the way.

    It turns `found` into the change that was missed.
    """
    if status and status.changed_at > when.learnt_at + ROUNDING:
        status = None  # It was dated by a clock that has been set back since.
    if status is None or status.ready is None:
        since = conditions.earlier_by(when.at, found.duration_seconds)
        status = PodStatus(
            ready=False, changed_at=since, first_seen_at=since, troubles=status.troubles if status else ()
        )
    if when.is_before(status.changed_at):
        return status
    status.probed |= bool(found.probed)
    status.is_starting = found.cause == "startup_probe"
    kind = _news_in(found, status, is_ready=is_ready)
    if kind:
        found.kind = kind
        if kind == "never_ready" and failing_container:
            found.container = failing_container
            found.probe = "readiness"
        return apply(status, found, when)
    reason = _REASON_OF_CAUSE.get(found.cause)
    unready = _open(status.troubles, "unready")
    # A container that has stopped is no reason by itself, but it does show that the node is no longer the obstacle.
    if unready and unready.reason != reason and (reason or unready.reason == "node"):
        _swap(status, unready, replace(unready, reason=reason, evidence=_evidence_of(found), description=None))
    return status


def set_message(status: PodStatus, kind: str, container: str | None, message: str) -> None:
    for trouble in status.troubles:
        if (trouble.kind, trouble.container, trouble.ended_at) == (kind, container, None):
            _swap(status, trouble, replace(trouble, message=shortened(message)))


def _news_in(found: Change, status: PodStatus, *, is_ready: bool) -> str | None:
    """The kind of the change that the status has missed, if any."""
    if is_ready != status.ready:
        return "found_ready" if is_ready else "found_unready"
    is_known = _open(status.troubles, "unready") or _open(status.troubles, "never_ready")
    if is_ready or is_known or found.cause not in _REASON_OF_CAUSE:
        return None
    if status.has_been_ready or _was_ready_before(found) or found.cause == "node_controller":
        return "found_unready"
    return "never_ready" if (found.running_seconds or 0) > LONGEST_WARM_UP else None


def _was_ready_before(found: Change) -> bool:
    """Its readiness has changed since its containers started, so it was ready in between."""
    return (found.running_seconds or 0) > (found.duration_seconds or 0) + ROUNDING


def _is_only_an_event(change: Change) -> bool:
    return change.kind != "blocked" and change.evidence == ("Event",)


def _follow_readiness(status: PodStatus, change: Change, when: When) -> None:
    status.ready = change.kind.endswith("_ready")
    status.is_starting = change.cause == "startup_probe"
    status.changed_at = conditions.began_at(change, when.at)
    status.has_been_ready |= change.kind != "found_unready" or _was_ready_before(change)


def _follow_failures(status: PodStatus, change: Change, when: When) -> None:
    is_of_readiness = change.probe == "readiness"
    has_passed = change.kind == "pod_ready" or (is_of_readiness and change.kind in ("passed", "recovered"))
    if has_passed:
        status.failure = None
    if not is_of_readiness or change.kind not in ("failing", "failed", "never_ready", "cause_changed"):
        return
    # An Event gives no end to its run, so one that is older than the pod's last change is of an earlier run.
    at = max(when.at, status.changed_at if _is_only_an_event(change) else 0)
    failure = status.failure or Failure(at, change.container)
    failure = replace(failure, failure_class=failure.failure_class or change.failure_class)
    if change.message:
        failure = replace(
            failure, container=change.container, message=shortened(change.message), failures=change.failures
        )
    status.failure = failure
    # The pod may already be unready for a restart, or because its node was marked.
    unready = _open(status.troubles, "unready")
    evidence = f"container {change.container} is not passing its readiness probe"
    if change.kind == "failed" and unready and unready.reason in (None, "node"):
        _swap(status, unready, replace(unready, reason="readiness_probe", evidence=evidence, description=None))
    elif change.kind == "failed" and status.ready is False and not (unready or _open(status.troubles, "never_ready")):
        # The probe had passed while the pod was not ready, or not known, so no change of the pod's follows.
        began = Trouble("unready", when.at, when.at, when.learnt_at, "readiness_probe", evidence=evidence)
        status.troubles = (*(each for each in status.troubles if each.kind != "unready"), began)


def _end_troubles_of_pod(status: PodStatus, change: Change, when: When) -> None:
    before = status.troubles
    status.troubles = _end(before, change, when)
    if status.troubles is before or change.kind in ("settled", "recovered"):
        return
    # A loop is known to be over only long after the pod became ready.
    began_at = max(old.since for old, new in zip(before, status.troubles, strict=True) if old is not new)
    status.recovered_at = status.changed_at if status.ready and status.changed_at > began_at else when.at


def _end(troubles: Troubles, change: Change, when: When) -> Troubles:
    """Returns the same tuple if the change ends none of them."""
    kinds = conditions.ends(change) if troubles else ()

    def is_ended(trouble: Trouble) -> bool:
        is_open = trouble.ended_at is None and trouble.kind in kinds
        return is_open and conditions.is_within(trouble, change) and not when.is_before(trouble.changed_at)

    if not (kinds and any(map(is_ended, troubles))):
        return troubles
    return tuple(replace(each, ended_at=max(when.at, each.since)) if is_ended(each) else each for each in troubles)


def _trouble_begun_by(change: Change, when: When) -> Trouble | None:
    kind = conditions.begins(change)
    if kind is None:
        return None
    evidence = _evidence_of(change)
    description = describe(change, with_message=False)
    return Trouble(
        kind,
        since=conditions.began_at(change, when.at),
        changed_at=when.at,
        learnt_at=when.learnt_at,
        reason=BY_CONDITION[kind].reason,
        ended_at=when.at if kind == "liveness_killed" else None,  # A kill is over at once.
        container=change.container,
        probe=change.probe,
        presumed=change.presumed,
        cordoned=change.cause == "cordoned",
        message=shortened(change.message),
        evidence=evidence,
        description=None if description == (evidence or "") else shortened(description),
        failures=change.failures,
        exact=change.exact and not (change.failures and kind in _FAILURES_GO_ON),
        episode_id=change.episode_id if kind in KILLS else None,
    )


def _evidence_of(change: Change) -> str | None:
    return shortened("; ".join(change.evidence))


def shortened(text: str | None) -> str | None:
    """probewatch's own senders stay well below this. It keeps a state within what Kafka takes."""
    return text[: 2 * MESSAGE_LIMIT] if text else None


def _add_to_pod(status: PodStatus, trouble: Trouble, change: Change, when: When) -> None:
    started_at = conditions.earlier_by(when.at, change.running_seconds)
    if trouble.kind == "unready":
        trouble.reason = _REASON_OF_CAUSE.get(change.cause)
    elif trouble.kind == "never_ready":
        trouble.reason = _REASON_OF_CAUSE.get(change.cause, "readiness_probe")
        trouble.since = started_at
        trouble.verdict_at = when.at  # The time that it spent under its startup probe does not count against it.
    elif trouble.kind == "stuck":
        trouble.verdict_at = when.at
    elif trouble.kind == "startup_failed":
        trouble.ended_at = _started_since(status, trouble)
    has_never_been_ready = trouble.kind == "never_ready" or (
        change.kind == "found_unready" and not status.has_been_ready
    )
    if has_never_been_ready and trouble.reason != "node":
        trouble.due_at = min(started_at + FIRST_MINUTE, LATEST_TIME)
    elif _often_passes_at_a_retry(trouble):
        trouble.due_at = min(trouble.since + RETRY_TIME, LATEST_TIME)
    status.troubles = _with(status.troubles, trouble, change, when)


def _often_passes_at_a_retry(trouble: Trouble) -> bool:
    """Healthy rollouts have these: a disk is still on its old node, or the network plugin has no address ready."""
    if trouble.kind in ("config_error", "image_pull"):
        return bool(_KUBELET_WAS_BUSY.search(trouble.message or ""))
    return trouble.kind in ("volume", "sandbox")


def _started_since(status: PodStatus, kill: Trouble) -> float | None:
    """After an API outage a kill is reported late, when a replacement may already have passed its startup probe."""
    same = (each for each in status.troubles if (each.kind, each.container) == (kill.kind, kill.container))
    times = [each.ended_at for each in same if each.ended_at is not None]
    if status.ready:
        times.append(status.changed_at)
    return min((max(time, kill.changed_at) for time in times if time + ROUNDING >= kill.changed_at), default=None)


def _with(troubles: Troubles, new: Trouble, change: Change, when: When) -> Troubles:
    """Each probe has at most one trouble of a kind, which is the latest."""
    same = (each for each in troubles if each.kind == new.kind and conditions.is_within(each, change))
    earlier = next(same, None)
    if earlier:
        # A restart follows the `failed` of the same episode, and only that one has the probe's message.
        is_same_kill = change.kind == "restarted" and new.episode_id and new.episode_id == earlier.episode_id
        if is_same_kill or when.is_before(earlier.ended_at or earlier.changed_at):
            return troubles
        if earlier.ended_at is None:
            new.since = min(new.since, earlier.since)
            new.due_at = min(new.due_at, earlier.due_at)
            new.verdict_at = earlier.verdict_at
    kept = [each for each in troubles if each is not earlier and not _is_long_over(each, when)]
    if len(kept) >= MAX_TROUBLES:
        kept.remove(min(kept, key=lambda each: (each.ended_at is None, each.changed_at)))
    return (*kept, new)


def _is_long_over(trouble: Trouble, when: When) -> bool:
    return trouble.ended_at is not None and when.at - trouble.ended_at > ENDED_LIFE


def _open(troubles: Troubles, kind: str) -> Trouble | None:
    return next((each for each in troubles if each.kind == kind and each.ended_at is None), None)


def _swap(status: PodStatus, old: Trouble, new: Trouble) -> None:
    status.troubles = tuple(new if each is old else each for each in status.troubles)
