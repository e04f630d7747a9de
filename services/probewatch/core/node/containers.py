"""The instances of a pod's containers: when each starts and stops, and which one a probe's verdict belongs to.

A source can show an instance's end long after another has shown a verdict of its replacement. So a verdict is reset
only if it is surely the old instance's, kept if it is surely the new one's, and otherwise forgotten.
"""

from probewatch.core.node import attribution, pod_readiness
from probewatch.core.node import probe as probe_table
from probewatch.core.node.context import Node, ProbeRef, remember
from probewatch.core.node.moments import Moment
from probewatch.core.node.probe import Event
from probewatch.core.node.state import Claim, Container, Crosscheck, Life, Pod, ProbeState
from probewatch.core.node.tallies import report
from probewatch.core.node.timing import LOG_DELAY
from probewatch.core.pods import ContainerView, PodView


def learn_spec(node: Node, pod: Pod, reported: ContainerView, *, is_new: bool) -> None:
    """Kubernetes may let a running pod's probes change, so their specs are read from every report."""
    container = pod.containers.setdefault(reported.name, Container(reported.name))
    container.image = container.image or reported.image
    for kind, spec in reported.probes.items():
        ref = node.probe(pod, reported.name, kind)
        is_added = ref.probe.spec is None
        ref.probe.spec = spec
        # What a probe that is added to a running container starts as is left to pod status to say.
        if is_added and ref.probe.verdict.state is ProbeState.UNKNOWN and (is_new or kind == "liveness"):
            probe_table.begin_instance(ref)
    for kind, probe in list(container.probes.items()):
        if probe.spec and kind not in reported.probes:
            report(ProbeRef(node, pod, container, probe), everything=True)
            del container.probes[kind]


def take_baseline(node: Node, pod: Pod, view: PodView, reported: ContainerView, at: float) -> None:
    """The container was there before watching began."""
    container = pod.containers[reported.name]
    container.id = reported.id
    container.restart_count = reported.restart_count
    if reported.id:
        container.life = Life.RUNNING if reported.running else Life.STOPPED
    container.changed = Moment.exactly(min(reported.started_at or 0, at))
    was_ready_before = (view.since("ContainersReady") or 0) > (reported.started_at or at) + 1
    for kind, probe in container.probes.items():
        passing = {"startup": reported.started, "readiness": reported.ready, "liveness": True}[kind]
        event = Event.FOUND_PASSING if passing else Event.FOUND_WAITING
        if kind == "readiness" and not passing and reported.started and was_ready_before:
            event = Event.FOUND_FAILING
        probe_table.take_baseline(ProbeRef(node, pod, container, probe), event)
        if (kind == "startup" and reported.running) or (kind == "readiness" and reported.started):
            probe.crosscheck.claim = Claim(passing, Moment.between(0, at, 0), is_dated=False)


def remember_exit(container: Container, reported: ContainerView) -> None:
    container.last_known_exit = reported.exit or reported.previous_exit or container.last_known_exit


def stop(node: Node, pod: Pod, container: Container, when: Moment) -> None:
    if container.id and container.id not in pod.dead_ids:
        remember(pod.dead_ids, container.id)
    attribution.retire_candidate(pod, container.name, when)
    for probe in container.probes.values():
        ref = ProbeRef(node, pod, container, probe)
        probe.crosscheck.claim = None
        probe.crosscheck.claim_is_ahead = False
        probe.logged.success_streak = 0
        if probe.verdict.changed.earliest > when.latest:
            continue
        _reset_crosscheck(ref, when)
        # Only a pass or a failure can be mistaken for the replacement's. Otherwise both would be in the same probe.
        if probe.verdict.changed.latest > when.earliest and probe.verdict.passes and probe.kind != "liveness":
            probe_table.forget(ref, Moment.between(when.earliest, max(when.latest, probe.verdict.changed.latest)))
        else:
            probe_table.begin_instance(ref, when)
    container.last_life = Moment.between(container.changed.earliest, when.latest)
    container.life = Life.STOPPED
    container.changed = when
    node.touched.add(pod.uid)


def start(node: Node, pod: Pod, container: Container, when: Moment, container_id: str | None) -> None:
    for probe in container.probes.values():
        ref = ProbeRef(node, pod, container, probe)
        verdict = probe.verdict
        waiting = probe.crosscheck.counted_change
        if waiting and waiting.passing and waiting.when.earliest < when.earliest - LOG_DELAY:
            _reset_crosscheck(ref, when)  # That pass may be an earlier instance's.
        is_initial = verdict.state is (ProbeState.PASSING if probe.kind == "liveness" else ProbeState.WAITING)
        # It is about an instance that lived and ended between the last one known and this one.
        if not is_initial and container.life is Life.STOPPED and verdict.changed.earliest < when.earliest:
            _reset_crosscheck(ref, when)
            if verdict.changed.latest > when.earliest and verdict.state is not ProbeState.CONDEMNED:
                probe_table.forget(ref, verdict.changed)
            else:
                probe_table.begin_instance(ref, when)
    container.life = Life.RUNNING
    container.changed = when
    container.id = container_id
    container.is_in_status = True
    attribution.forget_start_candidate(pod, container.name, container_id)
    node.touched.add(pod.uid)


def start_as_logged(node: Node, pod: Pod, container: Container, when: Moment, container_id: str | None) -> None:
    killed_at = pod.killed_at
    start(node, pod, container, when, container_id)
    container.is_in_status = False
    remember(container.logged_starts, when)
    if killed_at is not None and not container.ready:
        pod_readiness.announce_change(node, pod, Moment.exactly(killed_at))
    pod_readiness.announce_change(node, pod, when)


def start_unnamed(node: Node, pod: Pod, container: Container, passed: Moment) -> None:
    """A probe has passed, so some instance is running."""
    if owned := attribution.take_start(pod, container.name, passed.latest):
        start_as_logged(node, pod, container, owned.when, owned.line.container_id)
        return
    container.changed = Moment.between(container.changed.earliest, passed.latest, passed.at)
    container.life = Life.RUNNING
    container.id = None
    container.is_in_status = False


def _reset_crosscheck(ref: ProbeRef, when: Moment) -> None:
    """What the counters showed after this time stays, since it is about the next instance."""
    ref.probe.crosscheck = Crosscheck()
    if ref.probe.counted.success_at > when.earliest and ref.probe.kind != "liveness":
        ref.probe.crosscheck.may_have_changed_since = when.earliest
