"""What a pod's status claims about its startup and readiness probes, and when that changed.

A container's `started` and `ready` carry no time. The pod's ContainersReady condition has one, but for the whole pod,
so it dates a container's change only where no other container can have caused it.
"""

from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Claim, Container, HeldStatus, Pod
from probewatch.core.node.timing import STATUS_LAG
from probewatch.core.pods import ContainerView, PodView

REDATED_PODS = 3


def claim_of(ref: ProbeRef, before: PodView, view: PodView, status: ContainerView, received_at: float) -> Claim | None:
    """None if the status says nothing of this probe."""
    if ref.probe.kind == "startup":
        passing = status.started
    elif ref.probe.kind == "readiness" and status.started:  # Before that it is unready, whatever its probe says.
        passing = status.ready
    else:
        return None
    when = undated(ref.node, ref.container, received_at)
    is_dated = False
    since = view.since("ContainersReady")
    if since and view.holds("ContainersReady") == passing:
        is_dated = _condition_dates(ref, before, view)
        turned = Moment.in_second(since, received_at)
        if is_dated:
            when = turned
        elif since != before.since("ContainersReady") and ref.probe.kind == "readiness":  # It is the best estimate.
            when = Moment.between(when.earliest, when.latest, turned.at)
    is_first_of_a_replacement = status.restart_count > 0 and ref.probe.crosscheck.claim is None
    if is_first_of_a_replacement and ref.probe.kind == "readiness" and "startup" in status.probes:
        # With an inherited `started`, it may have passed long before its startup probe did.
        when = Moment.between(ref.container.changed.earliest, when.latest, when.at)
        is_dated = False
    return Claim(passing, when, is_dated)


def undated(node: Node, container: Container, received_at: float) -> Moment:
    """A change came after the last status that did not show it. After an API outage, that is long ago."""
    status = node.sources.status
    last_shown_at = status.seen_before_list_at if received_at <= status.settles_at else received_at
    return Moment.between(max(last_shown_at - STATUS_LAG, container.changed.earliest), received_at, received_at)


def _condition_dates(ref: ProbeRef, before: PodView, view: PodView) -> bool:
    node, _, container, probe = ref
    since = view.since("ContainersReady") or 0
    if probe.kind != "readiness" or since + 1 < container.changed.earliest:
        return False
    if node.sources.status.flicker.earliest - 1 <= since <= node.sources.status.flicker.latest:
        return False  # A restarted kubelet dates the condition anew.
    if len(view.containers) == 1:
        return True
    others_changed = any(
        (old.id, old.ready) != (new.id, new.ready)
        for old, new in zip(before.containers, view.containers, strict=False)
        if new.name != container.name
    )
    has_turned = before.holds("ContainersReady") != view.holds("ContainersReady")
    return has_turned and not others_changed and since >= node.sources.status.settles_at


def shows_kubelet_restart(pods: dict[str, Pod], updates: list[HeldStatus]) -> bool:
    """Only after a restart does a running container stop being started, or do many ready pods turn ready again."""
    redated: set[str] = set()
    latest: dict[str, PodView] = {}
    for update in updates:
        view = update.view
        pod = pods.get(update.view.uid)
        before = latest.get(view.uid) or (pod.view if pod else None)
        latest[view.uid] = view
        if before is None or view.deleted_at is not None:
            continue
        # From 1.35 a replacement can also lose a `started` that it inherited, which shows no restart.
        long_started = {
            status.id
            for status in before.containers
            if status.started
            and (status.restart_count == 0 or not may_have_inherited_start(status, update.received_at))
        }
        if any(status.running and not status.started and status.id in long_started for status in view.containers):
            return True
        if view.holds("Ready") and before.holds("Ready") and view.since("Ready") != before.since("Ready"):
            redated.add(view.uid)
    return len(redated) >= REDATED_PODS


def may_have_inherited_start(status: ContainerView, at: float) -> bool:
    """From 1.35 a replacement can show its predecessor's `started`, until its startup probe's next turn."""
    spec = status.probes.get("startup")
    if spec is None or status.restart_count == 0:
        return False
    return at < (status.started_at or at) + spec.period + spec.timeout + STATUS_LAG
