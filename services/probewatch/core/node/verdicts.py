"""Every change of a probe's, a container's or a pod's state, whichever source found it."""

from probewatch.core.node.context import Node, Subject, remember
from probewatch.core.node.runs import end_run, new_run
from probewatch.core.node.state import Container, Kill, Pod, Probe
from probewatch.core.node.tallies import accrue, trouble

LOG, COUNTERS, STATUS = "kubelet log", "probe counters", "pod status"
STATUS_RACE = 1.0


def fail(subject: Subject, at: float, source: str, time_error: float | None = None) -> None:
    """The probe reached its failure threshold."""
    node, pod, container, probe = subject
    at = max(at, probe.changed_at + 0.001)
    run = probe.run or new_run(subject, at, exact=False)
    run.crossed, run.pauses = True, []
    failures = run.failures if probe.resumed or not probe.spec else max(run.failures, probe.spec.threshold)
    lasted = at - probe.changed_at if probe.changed_at else None
    subject.emit_run(
        "failed",
        at,
        failures=failures,
        evidence=(source,),
        duration_seconds=lasted,
        time_error_seconds=time_error,
        container_guessed=source == LOG and probe.pass_was_guessed and pod.has_guessed_pass,
    )
    if probe.kind == "readiness":
        _set(subject, at, passing=False)
        review_pod(node, pod, at, time_error)
    else:
        _set(subject, at, passing=probe.passing)
        evidence = f"{probe.kind} probe failed {failures} times in a row ({source})"
        remember(container.kills, Kill(at, f"{probe.kind}_probe", evidence, run.episode_id, time_error or 0))
        probe.run = None  # the kubelet stops probing, and counts anew in the next container


def succeed(
    subject: Subject, at: float, source: str, time_error: float | None = None, *, guessed: bool = False
) -> None:
    """A startup or readiness probe reached its success threshold."""
    node, pod, container, probe = subject
    if probe.passing:
        probe.resumed = False
        if probe.run and probe.run.last_at < at:
            end_run(subject, at, time_error)
        return
    at = max(at, probe.changed_at + 0.001)
    if container.running is None and pod.view:
        container.running, container.changed_at = True, at
    startup = container.probes.get("startup")
    if probe.kind == "readiness" and startup and startup.passing is False:
        succeed(subject._replace(probe=startup), at - 0.001, source, at - container.changed_at, guessed=guessed)
    run = probe.run
    if run and not run.crossed:
        trouble(subject, at).flakes += 1
    unready_since = probe.changed_at or container.changed_at
    subject.emit_run(
        "passed",
        at,
        evidence=(source,),
        duration_seconds=at - unready_since if unready_since else None,
        time_error_seconds=time_error,
        container_guessed=guessed,
        routine=not probe.ever_changed,
        **({} if run else {"failures": 0, "exact": source == LOG}),
    )
    _set(subject, at, passing=True)
    probe.run, probe.has_passed, probe.pass_was_guessed = None, True, guessed
    review_pod(node, pod, at, time_error)


def status_lead(subject: Subject, at: float, *, passing: bool) -> float:
    """How long before this logged verdict status had said the same. The log may have lost the real one."""
    claim, probe = subject.probe.claim, subject.probe
    is_ahead = claim and claim.passing == passing and probe.changed_at < claim.received_at < at - STATUS_RACE
    return at - claim.dated if claim and is_ahead and not probe.resumed else 0


def check_never_ready(subject: Subject, at: float) -> None:
    probe, run = subject.probe, subject.probe.run
    waiting = probe.kind == "readiness" and probe.passing is False and not (probe.has_passed or probe.told_never_ready)
    if waiting and run and probe.spec and run.streak >= probe.spec.threshold:
        probe.told_never_ready = probe.ever_changed = run.crossed = True
        subject.emit_run("never_ready", at)


def _set(subject: Subject, at: float, *, passing: bool | None) -> None:
    accrue(subject, at)
    probe = subject.probe
    probe.passing, probe.changed_at, probe.ever_changed, probe.resumed = passing, at, True, False
    probe.counter.due_at, probe.counter.murky_until = None, 0
    probe.counter.success_streak = 0


def stop_container(node: Node, pod: Pod, container: Container, at: float, slack: float = 0) -> None:
    """`slack` allows for a time in whole seconds. A verdict later than that belongs to the next container."""
    if container.id and container.id not in pod.dead_ids:
        remember(pod.dead_ids, container.id)
    pod.has_guessed_pass |= bool(pod.loose_passes)  # their owner may be this one
    for probe in container.probes.values():
        subject = Subject(node, pod, container, probe)
        if not node.sources.log_level and _was_condemning(container, probe, at):
            assert probe.run is not None
            counted_late = probe.run.last_at > at
            time_error = max(probe.run.time_error, at - probe.run.began_at if counted_late else 2)
            fail(subject, min(probe.run.last_at, at), COUNTERS, time_error)
        if probe.changed_at <= at + slack:
            accrue(subject, at)
            probe.passing = probe.kind == "liveness"
            probe.has_passed = probe.told_never_ready = probe.resumed = False
            probe.changed_at = max(probe.changed_at, at)
            probe.counter.due_at, probe.counter.success_streak = None, 0
            if probe.run:
                probe.run.streak = 0
        probe.claim = None
    container.running, container.changed_at, container.shaky_until = False, at, 0
    node.touched.add(pod.uid)


def _was_condemning(container: Container, probe: Probe, stopped_at: float) -> bool:
    """Counters cannot order one scrape's results, but a container that stops after enough failures settles it."""
    if probe.kind == "readiness" or not probe.run or not probe.spec:
        return False
    if probe.kind == "startup" and probe.passing and not probe.resumed:
        return False  # they are the next container's
    if max(probe.run.began_at, probe.run.last_at - probe.run.time_error) < container.changed_at - STATUS_RACE:
        return False  # they may all be an earlier container's
    no_success_since = probe.counter.succeeded_at <= probe.run.began_at + probe.spec.period + 2
    failures = probe.run.failures - probe.run.before_restart
    return failures >= probe.spec.threshold and no_success_since and probe.run.began_at < stopped_at


def start_container(node: Node, pod: Pod, container: Container, at: float, container_id: str | None) -> None:
    container.id, container.id_is_guess, container.running, container.changed_at = container_id, False, True, at
    for probe in container.probes.values():  # results since the start may have gone unread
        probe.counter.unordered_span = node.state.now - at
    node.touched.add(pod.uid)


def holding_back(pod: Pod) -> list[tuple[str, str]]:
    """Why the kubelet does not have the pod ready, as causes with a sentence each."""
    if pod.view is None:
        return [("unknown", "the pod's spec is not known")]
    if pod.view.finished:
        return [("finished", f"the pod has finished ({pod.view.phase})")]
    reasons = []
    for name, container in pod.containers.items():
        if not container.running:
            reasons.append(("container_stopped", f"container {name} is not running"))
        elif not container.started:
            reasons.append(("startup_probe", f"container {name} has not passed its startup probe"))
        elif not container.ready:
            reasons.append(("readiness_probe", f"container {name} is not passing its readiness probe"))
    closed = [gate for gate in pod.view.gates if not pod.view.holds(gate)]
    return reasons + [("readiness_gate", f"readiness gate {gate} is not true") for gate in closed]


def review_pod(node: Node, pod: Pod, at: float, time_error: float | None = None) -> None:
    """Reports the pod's Ready condition if it has changed."""
    pod.review_at = None
    if pod.ready is None or pod.gone_at is not None:
        return
    reasons = holding_back(pod)
    if not reasons and pod.marked_by_controller:
        reasons = [("node_controller", "the node controller marked the pod unready; no probe did")]
    if pod.ready != bool(reasons):
        return
    at = max(at, pod.changed_at + 0.001)
    lasted = at - pod.changed_at if pod.changed_at else None
    pod.ready, pod.changed_at = not reasons, at
    if pod.ready:
        node.emit("pod_ready", at, pod, duration_seconds=lasted, time_error_seconds=time_error)
        return
    runs = (s.probe.run for s in node.subjects(pod, "readiness") if s.probe.passing is False)
    run = next((run for run in runs if run and run.crossed), None)
    node.emit(
        "pod_unready",
        at,
        pod,
        cause=reasons[0][0],
        evidence=tuple(sentence for _, sentence in reasons),
        episode_id=run.episode_id if run else None,
        message=run.message if run else None,
        failures=run.failures if run else None,
        exact=run.exact if run else True,
        duration_seconds=lasted,
        time_error_seconds=time_error,
    )
