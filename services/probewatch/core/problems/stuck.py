"""The catch-all: a pod that does not come up, or does not go, for a cause that nothing else has named.

So a fault that probewatch has never heard of is still a problem. Only what the pod's spec says is intended is excused.
"""

from probewatch.contracts.batches import Blockage
from probewatch.core.pods import ContainerView, PodView

STUCK_AFTER = 300.0


def stuck_terminating(view: PodView, now: float) -> Blockage | None:
    deadline = view.deletion_deadline
    if deadline is None or view.static or now - deadline < STUCK_AFTER:
        return None
    waits_for = f"the finalizer {view.finalizer}" if view.finalizer and view.finished else "the kubelet"
    message = f"it is terminating, past its deadline, and waits for {waits_for}"
    return Blockage(reason="stuck", message=message, duration_seconds=round(now - deadline, 3))


def stuck_unready(view: PodView, unready_since: float, now: float) -> Blockage | None:
    """For a pod that is not ready, and whose probes have not said why."""
    if now - unready_since < STUCK_AFTER or _is_meant_to_wait(view, now):
        return None
    container, message = _what_it_waits_for(view)
    return Blockage(
        reason="stuck", container=container, message=message, duration_seconds=round(now - unready_since, 3)
    )


def _is_meant_to_wait(view: PodView, now: float) -> bool:
    if view.runs_once:  # Its work can take any time, and it need never be ready. A Job's pod may also be retrying.
        everything = (*view.init_containers, *view.containers)
        return any(each.running or each.exit or each.previous_exit for each in everything)
    return any(each.running and now < _may_start_until(each) for each in view.containers)


def _may_start_until(container: ContainerView) -> float:
    """The end of the time that its probes give it. Its readiness probe then has its own turn."""
    startup = container.probes.get("startup")
    readiness = container.probes.get("readiness")
    if container.ready:
        return 0
    budget = startup.initial_delay + startup.threshold * max(startup.period, startup.timeout) if startup else 0
    turn = readiness.threshold * (readiness.period + readiness.timeout) if readiness else 0
    return (container.started_at or 0) + max(budget, readiness.initial_delay if readiness else 0) + turn


def _what_it_waits_for(view: PodView) -> tuple[str | None, str]:
    for each in view.init_containers:
        if each.running:
            return each.name, f"its init container {each.name} has not finished"
    for each in view.containers:
        if each.running and not each.ready:
            probe = "readiness" if each.started else "startup"
            return each.name, f"its {probe} probe has not passed"
    for each in (*view.init_containers, *view.containers):
        if not each.running:
            said = ": ".join(filter(None, [each.waiting, each.waiting_message]))
            return each.name, f"it has not been started ({said or 'the kubelet has not reported on it'})"
    closed = next((gate for gate in view.gates if not view.holds(gate)), None)
    return (
        None,
        f"its readiness gate {closed} is not true" if closed else "it is not ready, and its status says no more",
    )
